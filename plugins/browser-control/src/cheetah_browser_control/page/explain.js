// Why a selector found no element, or several. The agent words it, once it has masked the texts.

import { cut, drawnParent, lineage, oneLine } from "./base.js";
import { countReferences, referenceTo } from "./controls.js";
import { SAID_BY, advance, drawnIn, findAll, fits, isPlain, knownAs, narrowed, outermost, withRole } from "./find.js";
import { WIDGETS, roleOf } from "./roles.js";
import { veiled } from "./secret.js";
import { parseSelector } from "./selector.js";
import { pieceShows, piecesIn, visibleText } from "./text.js";
import { isVisible } from "./visible.js";

/** What a selector could have asked for in place of what it did. @typedef {{form: string, text: string, node: Element | Text}} Offer */

const MAX_LISTED = 10;
const MAX_NEAREST = 3;
const MAX_QUOTED = 1000;
const MIN_LIKENESS = 0.3;

/** @param {string} text */
function pairsOf(text) {
  const padded = ` ${text.slice(0, 100).toLowerCase()} `;
  return new Set(Array.from({ length: padded.length - 1 }, (_, index) => padded.slice(index, index + 2)));
}

/** @param {Element | Document} scope @param {import("./selector.js").Step} step @returns {Offer[]} */
function offersIn(scope, { kind, role, wanted }) {
  const named = (/** @type {Element} */ node) => ({ form: `role=${roleOf(node) || "generic"}`, text: knownAs(node), node });
  if (role) {
    // A link that looks like a button is the commonest slip.
    const others = wanted ? drawnIn(scope, "a, button, input, select, textarea, [role]").filter((each) => WIDGETS.has(roleOf(each))) : [];
    return [...withRole(scope, role).map(named), ...others.map(named).filter(({ text, node }) => wanted && fits(text, { ...wanted, exact: false }, node))];
  }
  if (kind in SAID_BY) {
    const [candidates, textsOf] = SAID_BY[kind];
    return drawnIn(scope, candidates).flatMap((node) => textsOf(node).map((text) => ({ form: kind, text, node })));
  }
  const top = scope instanceof Element ? scope : scope.documentElement;
  return wanted && top ? piecesIn(top).map((node) => ({ form: kind, text: oneLine(node instanceof Text ? node.data : node.value), node })) : [];
}

/** @param {(Element | Document)[]} scopes @param {import("./selector.js").Step} step */
function nearest(scopes, step) {
  const wanted = pairsOf(step.wanted?.text ?? "");
  const ranked = outermost(scopes).flatMap((scope) => offersIn(scope, step)).map((offer) => {
    const pairs = pairsOf(veiled(offer.text, ""));
    return { ...offer, likeness: (2 * [...pairs].filter((pair) => wanted.has(pair)).length) / (pairs.size + wanted.size) };
  });
  ranked.sort((one, other) => other.likeness - one.likeness);
  const chosen = new Map();
  for (const { form, text, node, likeness } of ranked) {
    // Among a page's few controls, even an unlike name tells what there is.
    if (chosen.size === MAX_NEAREST || (likeness < MIN_LIKENESS && form.endsWith("text"))) break;
    if (text && (node instanceof Text ? pieceShows(node) : isVisible(node))) chosen.set(`${form} ${text}`, { form, text: cut(text, MAX_QUOTED) });
  }
  return [...chosen.values()];
}

/** The text round an element that tells it from the other matches. @param {Element} element @param {Set<Element>} shared */
function surroundings(element, shared) {
  const own = lineage(element).findLast((each) => !shared.has(each)) ?? element;
  return own === element ? "" : cut(visibleText(own), MAX_QUOTED);
}

export const explaining = {
  /** @param {{selector: string, next_reference: number}} params */
  list_matches({ selector, next_reference }) {
    countReferences(next_reference);
    const found = findAll(selector);
    const [seen, shared] = [new Set(), new Set()];
    for (const element of found) {
      for (let parent = drawnParent(element); parent && !shared.has(parent); parent = drawnParent(parent)) (seen.has(parent) ? shared : seen).add(parent);
    }
    const listed = found.slice(0, MAX_LISTED).map((element) => ({
      reference: referenceTo(element),
      role: roleOf(element) || element.localName,
      name: cut(knownAs(element) || visibleText(element), MAX_QUOTED),
      within: surroundings(element, shared),
    }));
    return { count: found.length, listed, next_reference: countReferences(0) };
  },

  /** The first step that matches nothing, and what comes nearest to it. @param {{selector: string}} params */
  suggest({ selector }) {
    const steps = parseSelector(selector);
    /** @type {(Element | Document)[]} */
    let scopes = [document];
    for (const step of isPlain(steps) ? [] : steps) {
      const all = advance(scopes, step);
      const found = narrowed(all, step);
      const among = step === steps[0] ? 0 : scopes.length;
      if (!found.length) return { step: step.source, among, hidden: all.length, nearest: all.length ? [] : nearest(scopes, step) };
      scopes = found;
    }
    return { step: "", among: 0, hidden: 0, nearest: [] };
  },
};
