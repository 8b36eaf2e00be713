// Operations on fields and focus.

import { Fault, cut, focused, is, rootOf } from "./base.js";
import { controlOf, findVisible, tally } from "./find.js";
import { bringIntoView, freePoint, unready } from "./hit.js";
import { beginTyping, isSecret } from "./secret.js";
import { isDisabled, isVisible } from "./visible.js";
import { watchInput } from "./watch.js";

const NOT_TEXT = ["button", "checkbox", "file", "hidden", "image", "radio", "reset", "submit"];
const LIMITED = ["email", "password", "search", "tel", "text", "textarea", "url"];
const MAX_VALUE = 1000;

/** @param {Element} element */
export function announce(element) {
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
}

/** @param {string} selector @param {string} why */
export function notEditable(selector, why) {
  return new Fault("element_not_editable", `${JSON.stringify(selector)} ${why}`);
}

/** The agent waits for this to pass, and then reports it as `notEditable`. @param {string} selector @param {string} why */
export function locked(selector, why) {
  return new Fault("field_locked", `${JSON.stringify(selector)} ${why}`);
}

/** A label and a component stand for their field. @param {string} selector @param {string} css */
function findField(selector, css) {
  const found = findVisible(selector);
  const indirect = !found.isContentEditable && (found.shadowRoot || found.closest("label"));
  const element = /** @type {HTMLElement} */ ((indirect && controlOf(found, (each) => is(each, css))) || found);
  if (isDisabled(element)) throw locked(selector, "is disabled");
  return element;
}

/** @param {Element} element */
function hasFocus(element) {
  return rootOf(element).activeElement === element;
}

export function holdsKeys() {
  return !is(focused(), "iframe, frame, embed, object") && (window === top || document.hasFocus());
}

/** Call before a key. Says whether it would go to this document, and not to a frame in it or around it. @param {boolean} secret */
export function beginKey(secret) {
  watchInput();
  return { holds: holdsKeys(), secret: beginTyping(focused(), secret) };
}

/** Fail unless a person could get at the element. @param {Element} element @param {string} selector */
function approach(element, selector) {
  if (isVisible(element)) {
    bringIntoView(element);
    freePoint(element, selector);
  } else if (!hasFocus(element) || !element.checkVisibility({ visibilityProperty: true })) {
    // Terminals and code editors take keys through a field that is out of sight, once they are clicked.
    throw unready(selector, "is not visible");
  }
}

/** An editor has its own ways to keep spaces and lines. @param {string} words */
function squeezed(words) {
  return words.replace(/[\s\u200b\ufeff]+/g, "");
}

/** Give a field the focus, and work out what it should hold once `text` is in. @param {{selector: string, text: string, clear: boolean, secret: boolean}} params */
function beginEntry({ selector, text, clear, secret }, byKeys = false) {
  const element = findField(selector, "input, textarea, [contenteditable]:read-write");
  const counted = tally();
  const field = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement ? element : null;
  if (!field && !element.isContentEditable) throw notEditable(selector, "is not an input, a textarea or content-editable");
  if (field && NOT_TEXT.includes(field.type)) throw notEditable(selector, `is an input of type ${field.type}`);
  if (field?.readOnly || element.ariaReadOnly === "true") throw locked(selector, "is read-only");
  approach(element, selector);
  beginTyping(element, secret);
  if (byKeys) placeCaret(element);
  element.focus();
  isSecret(element); // Some fields become one only while they have the focus.
  const taken = field ? fitting(field, text, clear) : text;
  const held = () => (field ? field.value : squeezed(element.textContent ?? ""));
  const before = held();
  const entry = { element, field, taken, counted, held, wanted: (clear ? "" : before) + (field ? taken : squeezed(taken)) };
  // Whatever is behind a field that is out of sight empties it as it reads it.
  const judged = isVisible(element);
  const verdict = () => {
    if (!judged || !element.isConnected) return { refused: false, altered: false, value: null };
    const altered = held() !== entry.wanted;
    const value = !altered || isSecret(element) ? null : cut(field?.value ?? element.innerText, MAX_VALUE);
    return { refused: wasRefused(before, entry.wanted, held(), clear), altered, value };
  };
  return Object.assign(entry, { verdict });
}

/** As much of `text` as a keyboard could add. @param {HTMLInputElement | HTMLTextAreaElement} field @param {string} text @param {boolean} clear */
function fitting(field, text, clear) {
  if (field.maxLength < 0 || !LIMITED.includes(field.type)) return text;
  const room = field.maxLength - (clear ? 0 : field.value.length);
  return text.length <= room ? text : text.slice(0, Math.max(0, room)).replace(/[\ud800-\udbff]$/, "");
}

/** Whether the page lets it go ahead. @param {Element} element @param {"beforeinput" | "input"} type @param {string} text */
export function tell(element, type, text) {
  const inputType = text ? "insertText" : "deleteContentBackward";
  return element.dispatchEvent(new InputEvent(type, { bubbles: true, composed: true, cancelable: type !== "input", inputType, data: text }));
}

/** Whether the page kept the text out, as against changing its form. @param {string} before @param {string} wanted @param {string} after @param {boolean} clear */
function wasRefused(before, wanted, after, clear) {
  const letters = (/** @type {string} */ text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
  if (after === wanted) return false;
  if (after !== before) return !after && Boolean(wanted.trim());
  return !(clear && letters(wanted) && letters(after) === letters(wanted));
}

/** @param {HTMLInputElement | HTMLTextAreaElement} field @param {string} text @param {boolean} clear */
function fill(field, text, clear) {
  const prototype = field instanceof HTMLInputElement ? HTMLInputElement.prototype : HTMLTextAreaElement.prototype;
  const before = field.value;
  const wanted = clear ? text : before + text;
  if (!tell(field, "beforeinput", text)) return wanted;
  // Frameworks wrap the element's own setter, and ignore an event for a value that came through it.
  Reflect.set(prototype, "value", wanted, field);
  // Most types turn what they do not accept into nothing. These two turn it into something else.
  const altered =
    (field.type === "range" && (!wanted.trim() || Number(field.value) !== Number(wanted))) ||
    (field.type === "color" && field.value !== wanted.toLowerCase());
  if (altered || (wanted.trim() && !field.value)) {
    Reflect.set(prototype, "value", before, field);
    throw new Fault("invalid_value", `an input of type ${field.type} does not accept this text`);
  }
  const accepted = field.value;
  tell(field, "input", text);
  return accepted;
}

/** Select all of an editor's content, or put the caret at its end. @param {HTMLElement} element @param {boolean} all */
function selectIn(element, all) {
  getSelection()?.selectAllChildren(element);
  if (!all) getSelection()?.collapseToEnd();
  document.dispatchEvent(new Event("selectionchange"));
}

/** @param {HTMLElement} element @param {string} text @param {boolean} clear */
function compose(element, text, clear) {
  selectIn(element, clear);
  if (!tell(element, "beforeinput", text)) return; // An editor with a model of its own makes the change itself.
  // The browser fires an event for each line, where the contract is one in all.
  const hush = (/** @type {Event} */ event) => event.stopImmediatePropagation();
  addEventListener("input", hush, true);
  if (text || (clear && element.hasChildNodes())) document.execCommand(text ? "insertText" : "delete", false, text);
  removeEventListener("input", hush, true);
  tell(element, "input", text);
}

/** Put a field's caret at its end. A mask moves it to its first blank as it gets the focus, and keeps it there. @param {Element} field */
function placeCaret(field) {
  if (!(field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) || field.selectionEnd === null || !isVisible(field)) return;
  const blanksFollow = hasFocus(field) && /^[^\p{L}\p{N}]*_[^\p{L}\p{N}]*$/u.test(field.value.slice(field.selectionEnd));
  if (!blanksFollow) field.setSelectionRange(field.value.length, field.value.length);
}

/** Frameworks and editors put a value back in microtasks. A whole task could lose the page to a navigation. */
async function microtasks() {
  for (let turn = 0; turn < 10; turn++) await null;
}

export const editing = {
  /** @param {{selector: string, text: string, clear: boolean, secret: boolean}} params */
  async type(params) {
    const entry = beginEntry(params);
    const { element, field, taken } = entry;
    if (params.text && !taken) throw new Fault("invalid_value", `the field is full, at its maxlength of ${field?.maxLength}`);
    watchInput(entry.verdict);
    if (field) entry.wanted = fill(field, taken, params.clear);
    else compose(element, taken, params.clear);
    await microtasks();
    const verdict = entry.verdict();
    if (!verdict.refused) element.dispatchEvent(new Event("change", { bubbles: true }));
    return { ...verdict, taken: [...taken].length, secret: isSecret(element), ...entry.counted };
  },

  /** Get a field ready for keys. `erase` says that it has a selection for the first to delete. @param {{selector: string, text: string, clear: boolean, secret: boolean}} params */
  begin_keys(params) {
    const entry = beginEntry(params, true);
    const { element, field, taken } = entry;
    if (!hasFocus(element) && !element.contains(focused()) && !focused().contains(element)) throw unready(params.selector, "cannot take the focus");
    const filled = Boolean(entry.held());
    if (params.clear && field) field.select();
    else if (!field) selectIn(element, params.clear);
    else if (filled && isVisible(field) && (field.selectionStart === null || field.selectionStart !== field.selectionEnd)) {
      // Some types of input give a script no caret, and some pages select all as the focus comes.
      getSelection()?.modify("move", "forward", "documentboundary");
    }
    watchInput(() => {
      // Keys may go on to other fields, or send the text off.
      const sent = /[\n\t]/.test(params.text) && (field instanceof HTMLInputElement || !entry.held());
      if (sent || (field && !hasFocus(element) && entry.held())) return {};
      const verdict = entry.verdict();
      return verdict.altered ? verdict : { ...verdict, refused: Boolean(params.text) && !taken, taken: [...taken].length };
    });
    return { erase: params.clear && filled, secret: isSecret(element), ...entry.counted };
  },

  /** @param {{selector: string, by: "value" | "label" | "index", wanted: (string | number)[]}} params */
  async select_option({ selector, by, wanted }) {
    const select = findField(selector, "select");
    const counted = tally();
    if (!(select instanceof HTMLSelectElement)) throw notEditable(selector, "is not a select; click it, and then an option");
    if (!select.multiple && wanted.length !== 1) throw new Fault("invalid_value", "this select takes one option");
    approach(select, selector);
    const options = [...select.options];
    const chosen = wanted.map((key) => {
      const option = options.find((each) => each[by] === key && !each.matches(":disabled"));
      if (!option) throw new Fault("option_not_found", `no enabled option has the ${by} ${JSON.stringify(key)}`);
      return option;
    });
    select.focus();
    select.selectedIndex = -1;
    for (const option of chosen) option.selected = true;
    const values = chosen.map((option) => option.value);
    const picked = () => [...select.selectedOptions].map((option) => option.value).join("\n");
    const wantedNow = picked();
    // A select that serves as a menu goes back to its prompt once it has acted.
    const undone = () => (picked() !== wantedNow && select.value !== "" ? `the page changed the choice to ${JSON.stringify(select.value)}` : null);
    watchInput(() => ({ undone: undone() }));
    announce(select);
    await microtasks();
    const why = undone();
    if (why) throw new Fault("invalid_value", why);
    return { values, ...counted };
  },

  /** `for_key` adds the answer of `holds_keys`. @param {{selector: string, for_key?: boolean, secret?: boolean}} params */
  async focus({ selector, for_key, secret = false }) {
    const element = findVisible(selector);
    element.focus();
    const reply = { focused: hasFocus(element), ...tally() };
    if (!for_key || !reply.focused) return reply;
    await microtasks();
    return { ...reply, ...beginKey(secret) };
  },

  /** @param {{selector: string | null}} params */
  blur({ selector }) {
    const element = selector ? findVisible(selector) : /** @type {HTMLElement | null} */ (document.activeElement);
    element?.blur();
    return { blurred: true, ...(selector && tally()) };
  },
};
