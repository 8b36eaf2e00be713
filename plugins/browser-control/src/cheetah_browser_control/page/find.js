// Finding the elements that a selector names, through open shadow roots.
// Plain CSS finds any element. Every other selector finds visible ones, and is strict: an action needs exactly one.

import { Fault, drawnParent, is, lineage, rootOf, shadowRoots, transformed, walk } from "./base.js";
import { dereference, isClickable } from "./controls.js";
import { NAMED_BY_CONTENT, labelsFor, nameOf, placeholderOf } from "./names.js";
import { WIDGETS, candidatesFor, checkedOf, expandedOf, levelOf, roleOf } from "./roles.js";
import { veiled } from "./secret.js";
import { isReference, parseSelector } from "./selector.js";
import { holdersOf, visibleText } from "./text.js";
import { isDisabled, isVisible } from "./visible.js";

/** @typedef {import("./selector.js").Step} Step */
/** @typedef {import("./selector.js").Wanted} Wanted */

const LABELABLE = "button, input, meter, output, progress, select, textarea";

/** How many matches the last `findVisible` chose from. */
let matches = 0;

/** @type {Record<string, (element: Element) => unknown>} */
const STATE_OF = {
  checked: checkedOf,
  disabled: isDisabled,
  expanded: expandedOf,
  level: levelOf,
  pressed: (element) => element.ariaPressed ?? false,
  selected: (element) => is(element, "option:checked, [aria-selected=true]"),
};

/** Matches in the scope, then in each shadow root. @param {ParentNode} scope @param {string} css @returns {Element[]} */
function search(scope, css) {
  return isReference(css) ? dereference(css) : [scope, ...shadowRoots(scope)].flatMap((root) => [...root.querySelectorAll(css)]);
}

/** @param {ParentNode} scope @param {string[]} parts Those between `>>>`. */
function searchParts(scope, [first, ...rest]) {
  return rest.reduce((found, css) => [...new Set(found.flatMap((host) => search(host, css)))], search(scope, first));
}

/** What is drawn inside `scope`, in that order. @param {Element | Document} scope @param {string} css */
export function drawnIn(scope, css) {
  const top = scope instanceof Element ? scope : scope.documentElement;
  if (!top || (rootOf(top) === document && !shadowRoots(scope).length)) return [...scope.querySelectorAll(css)];
  /** @type {Element[]} */
  const found = [];
  walk(top, (node) => {
    if (node !== scope && node instanceof Element && is(node, css)) found.push(node);
    return true;
  });
  return found;
}

/** A style sheet may put a text in capitals, and either way of writing it counts. @param {string} text @param {Wanted} wanted @param {Element} element */
export function fits(text, wanted, element) {
  if (!wanted.exact) return veiled(text, wanted.text).toLowerCase().includes(wanted.text.toLowerCase());
  if (text === wanted.text) return true;
  if (text.toLowerCase() !== wanted.text.toLowerCase()) return false;
  return [element, ...element.querySelectorAll("*")].some((each) => transformed(text, getComputedStyle(each)) === wanted.text);
}

/** A row has no name of its own, and is known by what it says. @param {Element} element */
export function knownAs(element, styled = true, sought = "") {
  const role = roleOf(element);
  return nameOf(element, !role || role === "row" || NAMED_BY_CONTENT.has(role), styled, sought);
}

/** By its name as it is drawn, or as it is written. @param {Element} element @param {Wanted} wanted */
function isCalled(element, wanted) {
  const { text, exact } = wanted;
  if (!exact) return fits(knownAs(element), wanted, element);
  const name = knownAs(element, true, text);
  return name === text || (name.toUpperCase() === text.toUpperCase() && knownAs(element, false) === text);
}

/** For each form, CSS for what it could find, and the texts that it compares. @type {Record<string, [string, (element: Element) => string[]]>} */
export const SAID_BY = {
  label: [
    `:is(${LABELABLE}):is([id], label *), [aria-label], [aria-labelledby]`,
    (element) => (is(element, LABELABLE) || WIDGETS.has(roleOf(element)) ? labelsFor(element) : []),
  ],
  placeholder: ["[placeholder], [aria-placeholder]", (element) => [placeholderOf(element)]],
  testid: ["[data-testid]", (element) => [element.getAttribute("data-testid") ?? ""]],
};

/** @param {Element | Document} scope @param {string} role */
export function withRole(scope, role) {
  const has = (/** @type {Element} */ element) => (role === "generic" ? !roleOf(element) && isClickable(element) : roleOf(element) === role);
  return drawnIn(scope, candidatesFor(role)).filter(has);
}

/** Those that hold no other. @param {Element[]} elements */
function innermost(elements) {
  const outer = new Set();
  for (const element of elements) {
    for (let parent = drawnParent(element); parent && !outer.has(parent); parent = drawnParent(parent)) outer.add(parent);
  }
  return elements.filter((element) => !outer.has(element));
}

/** Those that are in no other. Searching only them keeps the work linear. @param {(Element | Document)[]} scopes */
export function outermost(scopes) {
  const all = new Set(scopes);
  return scopes.filter((scope) => all.size === 1 || !lineage(drawnParent(/** @type {Element} */ (scope))).some((each) => all.has(each)));
}

/** @param {Element | Document} scope @param {Step} step @returns {Element[]} */
function stepInto(scope, { kind, css = [], role = "", states = [], wanted }) {
  if (kind === "css") {
    const simple = css.length === 1 && !isReference(css[0]) && !css[0].includes(":scope");
    return simple ? drawnIn(scope, css[0]) : searchParts(scope, css);
  }
  if (!wanted || kind === "role") {
    const stated = withRole(scope, role).filter((element) => states.every(([key, value]) => String(STATE_OF[key](element)) === value));
    return wanted ? stated.filter((element) => isCalled(element, wanted)) : stated;
  }
  if (kind === "text") {
    const top = scope instanceof Element ? scope : scope.documentElement;
    const holders = top ? holdersOf(top, wanted.text) : [];
    return innermost(wanted.exact ? holders.filter((holder) => fits(visibleText(holder), wanted, holder)) : holders);
  }
  const [candidates, textsOf] = SAID_BY[kind];
  return drawnIn(scope, candidates).filter((element) => textsOf(element).some((text) => fits(text, wanted, element)));
}

/** What one step makes of the matches so far, hidden ones included. @param {(Element | Document)[]} scopes @param {Step} step */
export function advance(scopes, step) {
  const elements = /** @type {Element[]} */ (scopes);
  const { kind, wanted, index = 0 } = step;
  if (kind === "nth") return [elements.at(index) ?? []].flat();
  if (kind === "has-text" && wanted) {
    const holding = new Set(outermost(scopes).flatMap((scope) => holdersOf(/** @type {Element} */ (scope), wanted.text).flatMap(lineage)));
    return elements.filter((element) => holding.has(element) && (!wanted.exact || fits(visibleText(element), wanted, element)));
  }
  const relative = step.css?.some((css) => css.includes(":scope"));
  return [...new Set((relative ? scopes : outermost(scopes)).flatMap((scope) => stepInto(scope, step)))];
}

/** What lies behind a dialog is commonly hidden from assistive tools, and has no role or label for them. @param {Element[]} found @param {Step} step */
export function narrowed(found, step, shows = isVisible) {
  const visible = step.kind === "nth" || step.kind === "has-text" ? found : found.filter(shows);
  if (visible.length < 2 || (step.kind !== "role" && step.kind !== "label")) return visible;
  const under = (/** @type {Element} */ element, /** @type {string} */ css) => lineage(element).some((each) => is(each, css));
  const exposed = visible.filter((element) => !under(element, "[aria-hidden=true], [inert]"));
  // A modal dialog makes all else inert, with no attribute to say so.
  const inFront = exposed.filter((element) => under(element, ":modal"));
  return inFront.length ? inFront : exposed.length ? exposed : visible;
}

/** @param {Step[]} steps */
export function isPlain(steps) {
  return steps.length === 1 && steps[0].kind === "css";
}

/** @param {Step[]} steps @param {(element: Element) => boolean} [shows] What counts as visible. */
function matchesOf(steps, shows) {
  if (isPlain(steps)) return searchParts(document, steps[0].css ?? []);
  /** @type {(Element | Document)[]} */
  let found = [document];
  for (const step of steps) found = narrowed(advance(found, step), step, shows);
  return /** @type {Element[]} */ (found);
}

/** @param {string} selector */
export function findAll(selector) {
  return matchesOf(parseSelector(selector));
}

/** At least one. @param {string} selector @param {Step[]} steps @param {(element: Element) => boolean} [shows] */
function findSome(selector, steps, shows) {
  const found = /** @type {HTMLElement[]} */ (matchesOf(steps, shows));
  if (!found.length) throw new Fault("element_not_found", `no element matches ${JSON.stringify(selector)}`);
  if (found.length > 1 && !isPlain(steps)) throw new Fault("ambiguous_selector", `${JSON.stringify(selector)} matches ${found.length} visible elements`);
  return found;
}

/** The first match. @param {string} selector */
export function find(selector) {
  const steps = parseSelector(selector);
  const [css, ...deeper] = steps[0].css ?? [];
  const quickly = isPlain(steps) && !deeper.length && !isReference(css) && document.querySelector(css);
  return /** @type {HTMLElement} */ (quickly || findSome(selector, steps)[0]);
}

/** The first visible match, or else the first. @param {string} selector */
export function findVisible(selector, shows = isVisible) {
  const found = findSome(selector, parseSelector(selector), shows);
  matches = found.length;
  return found.length > 1 ? (found.find(shows) ?? found[0]) : found[0];
}

/** For a payload: how many matches there were to choose from, if several. */
export function tally() {
  return matches > 1 ? { matches } : {};
}

/** The element, else the control that it labels, else the only one that it holds. @param {Element} element @param {(element: Element) => boolean} suits */
export function controlOf(element, suits) {
  if (suits(element)) return element;
  const label = lineage(element).find((each) => each instanceof HTMLLabelElement);
  if (label?.control && suits(label.control)) return label.control;
  const held = drawnIn(element, "*").filter(suits);
  const shown = held.length > 1 ? held.filter(isVisible) : held;
  return shown.length === 1 ? shown[0] : null;
}
