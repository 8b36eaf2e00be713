// Which fields hold a password, a one-time code or a card number. One that ever did always does.
// No selector is compared with what they hold, or with a copy of what was typed into them: it could be guessed piece by piece.

import { allRoots, focused, is, labelsOf } from "./base.js";

const FIELDS = "input, textarea, :read-write";
const AUTOCOMPLETE = /(^|\s)(current-password|new-password|one-time-code|cc-number|cc-csc)(\s|$)/i;
// A password field whose "show" toggle was on before this script came has only its names to tell by.
const NAMES =
  /pass(word|wd|wort|code|phrase)|\b(pass|pwd?|pin|t?otp|cv[cv]|csc|(cc|card) ?(number|num|no)|(one time|security|verification) code)\b/i;

/** @type {WeakSet<Node>} */
const secretFields = new WeakSet();
/** The fields that the last text went into. Keys can move on from one to the next. @type {Set<Element>} */
const typedInto = new Set();

/** @param {MutationRecord[]} records */
function noteFormerPasswords(records) {
  for (const { target, oldValue } of records) if (oldValue?.toLowerCase() === "password") secretFields.add(target);
}

const typeWatch = new MutationObserver(noteFormerPasswords);
const TYPE_CHANGES = { subtree: true, attributeFilter: ["type"], attributeOldValue: true };
typeWatch.observe(document, TYPE_CHANGES);

/** @param {HTMLInputElement} input */
function namesOf(input) {
  const names = ["name", "id", "aria-label", "placeholder"].map((name) => input.getAttribute(name));
  const all = [...names, ...labelsOf(input).map((label) => label.textContent)].join("; ");
  return all.replace(/([a-z])([A-Z])/g, "$1 $2").replace(/[\d_-]/g, " ");
}

/** @param {Element} element */
function looksSecret(element) {
  if (!is(element, FIELDS)) return false;
  if (element instanceof HTMLInputElement) {
    if (element.type === "password") return true;
    if (["text", "tel", "number"].includes(element.type) && NAMES.test(namesOf(element))) return true;
  }
  const dotted = getComputedStyle(element).getPropertyValue("-webkit-text-security");
  return !["", "none"].includes(dotted) || AUTOCOMPLETE.test(element.getAttribute("autocomplete") ?? "");
}

/** @param {Element} element */
export function isSecret(element) {
  noteFormerPasswords(typeWatch.takeRecords());
  if (!secretFields.has(element) && looksSecret(element)) secretFields.add(element);
  return secretFields.has(element);
}

/** Finds what the agent has typed in secret. @type {RegExp | null} */
let copies = null;

/** @param {[string, string][]} secrets Each text, with a pattern of its spellings. */
export function knowSecrets(secrets) {
  copies = secrets.length ? new RegExp(secrets.map(([, pattern]) => pattern).join("|"), "g") : null;
}

/**
 * A text to compare with `asked`. A secret in it becomes a character that no CSS can hold, unless `asked` has all of it.
 * @param {string} text @param {string} asked
 */
export function veiled(text, asked) {
  return copies ? text.replace(copies, (copy) => (asked.toLowerCase().includes(copy.toLowerCase()) ? copy : "\0")) : text;
}

// Where a comparison of an attribute begins, as the browser writes one. It gives the name, and the rest.
const COMPARED = /(?=\[((?:\\.|[^\\[\]"=])+?)([~|^$*]?="(?:\\.|[^"\\])*"(?: [is])?)\])/gs;

/** CSS as the browser writes it: with no comment, needless escape or open bracket. @param {string} css */
function respelt(css) {
  const sheet = new CSSStyleSheet();
  const rule = /** @type {CSSStyleRule} */ (sheet.cssRules[sheet.insertRule(":not(*) {}")]);
  rule.selectorText = css;
  return rule.selectorText;
}

/** CSS for a field that leaves the page unmarked. It has no combinator, which `:host()` would refuse. @param {Element} field */
function likenessOf(field) {
  let place = 1;
  while (!is(field, `:nth-child(${place})`)) place++;
  const attributes = ["type", "id", "name", "value"].map((name) => {
    const value = field.getAttribute(name);
    return value ? `[${name}=${CSS.escape(value)}]` : `:not([${name}])`;
  });
  return [CSS.escape(field.localName), `:nth-child(${place})`, ...attributes].filter((part) => is(field, part)).join("");
}

/** CSS that rules out each value of which a comparison is true only by a secret in it. @param {ParentNode[]} roots @param {string} name @param {string} test */
function withoutCopies(roots, name, test) {
  const matched = roots.flatMap((root) => [...root.querySelectorAll(`[${name}${test}]`)]);
  const { getAttribute, getAttributeNames } = Element.prototype;
  const values = new Set(matched.flatMap((each) => getAttributeNames.call(each).map((key) => getAttribute.call(each, key) ?? "")));
  const [probe, asked] = [document.createElement("b"), test.replace(/\\(.)/gs, "$1")];
  const misleads = (/** @type {string} */ value) => {
    const shown = veiled(value, asked);
    if (shown === value) return false;
    probe.setAttribute("probe", shown);
    return !is(probe, `[probe${test}]`);
  };
  return [...values].filter(misleads).map((value) => `:not([${name}=${CSS.escape(value)}])`).join("");
}

/** The CSS, with no comparison true of a secret field's `value`, or by part of a secret in any attribute. @param {string} css */
export function blindToSecrets(css) {
  const ofValue = /value|\\/i.test(css);
  if (!css.includes("[") || !(copies || ofValue)) return css;
  const roots = allRoots();
  const filled = ofValue ? roots.flatMap((root) => [...root.querySelectorAll("[value]:not([value=''])")]) : [];
  const withoutFields = filled.filter(isSecret).map((field) => `:not(${likenessOf(field)})`).join("");
  if (!copies && !withoutFields) return css;
  return respelt(css).replace(COMPARED, (_, name, test) => (/^(\*?\|)?value$/i.test(name) ? withoutFields : "") + (copies ? withoutCopies(roots, name, test) : ""));
}

/** @param {Element} field @param {boolean} secret */
function enterField(field, secret) {
  if (secret && is(field, FIELDS)) secretFields.add(field);
  typeWatch.observe(field.getRootNode(), TYPE_CHANGES);
  typedInto.add(field);
  return isSecret(field);
}

/** Call before text goes into a field. @param {Element} field @param {boolean} secret The caller says that it is one. */
export function beginTyping(field, secret) {
  typedInto.clear();
  return enterField(field, secret);
}

/** Call before each further key. The rest of a secret is secret too, as in the boxes of a one-time code. False if no text was begun here. */
export function keepTyping() {
  if (typedInto.size) enterField(focused(), typedInSecret());
  return typedInto.size > 0;
}

/** Whether a field that the last text went into is secret by now. */
export function typedInSecret() {
  return [...typedInto].some(isSecret);
}
