// Operations on fields and focus.

import { Fault, cut } from "./find.js";
import { bringIntoView, freePoint, unready } from "./hit.js";
import { beginTyping, isSecret } from "./secret.js";
import { drawnParent, findVisible, isDisabled, isVisible } from "./visible.js";

const NOT_TEXT = ["button", "checkbox", "file", "hidden", "image", "radio", "reset", "submit"];
const LIMITED = ["email", "password", "search", "tel", "text", "textarea", "url"];
const MAX_VALUE = 1000;

/** The pieces of each file of the upload in hand. @type {Uint8Array<ArrayBuffer>[][]} */
let uploads = [];

/** @param {Element} element */
function announce(element) {
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
}

/** @param {string} selector @param {string} why */
function notEditable(selector, why) {
  return new Fault("element_not_editable", `${JSON.stringify(selector)} ${why}`);
}

/** @param {string} selector */
function findEnabled(selector, shows = isVisible) {
  const element = findVisible(selector, shows);
  if (isDisabled(element)) throw notEditable(selector, "is disabled");
  return element;
}

/** A file input is commonly hidden behind a button, so it counts by what it stands in. @param {Element} input */
function isOffered(input) {
  return isVisible(input) || isVisible(drawnParent(input) ?? input);
}

/** @param {Element} element */
function hasFocus(element) {
  return /** @type {Document | ShadowRoot} */ (element.getRootNode()).activeElement === element;
}

/** Fail unless a person could get at the element. @param {Element} element @param {string} selector */
function approach(element, selector) {
  if (isVisible(element)) {
    bringIntoView(element);
    freePoint(element, selector, false);
  } else if (!hasFocus(element) || !element.checkVisibility({ visibilityProperty: true })) {
    // Terminals and code editors take keys through a field that is out of sight, once they are clicked.
    throw unready(selector, "is not visible");
  }
}

/** As much of `text` as a keyboard could add. @param {HTMLInputElement | HTMLTextAreaElement} field @param {string} text @param {boolean} clear */
function fitting(field, text, clear) {
  if (field.maxLength < 0 || !LIMITED.includes(field.type)) return text;
  const room = field.maxLength - (clear ? 0 : field.value.length);
  return text.length <= room ? text : text.slice(0, Math.max(0, room)).replace(/[\ud800-\udbff]$/, "");
}

/** Whether the page lets it go ahead. @param {Element} element @param {"beforeinput" | "input"} type @param {string} text */
function tell(element, type, text) {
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

/** @param {HTMLElement} element @param {string} text @param {boolean} clear */
function compose(element, text, clear) {
  getSelection()?.selectAllChildren(element);
  if (!clear) getSelection()?.collapseToEnd();
  document.dispatchEvent(new Event("selectionchange"));
  if (!tell(element, "beforeinput", text)) return; // An editor with a model of its own makes the change itself.
  // The browser fires an event for each line, where the contract is one in all.
  const hush = (/** @type {Event} */ event) => event.stopImmediatePropagation();
  addEventListener("input", hush, true);
  if (text || (clear && element.hasChildNodes())) document.execCommand(text ? "insertText" : "delete", false, text);
  removeEventListener("input", hush, true);
  tell(element, "input", text);
}

export const editing = {
  /** @param {{selector: string, text: string, clear: boolean, secret: boolean}} params */
  async type({ selector, text, clear, secret }) {
    const element = findEnabled(selector);
    const field = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement ? element : null;
    if (!field && !element.isContentEditable) throw notEditable(selector, "is not an input, a textarea or content-editable");
    if (field && NOT_TEXT.includes(field.type)) throw notEditable(selector, `is an input of type ${field.type}`);
    if (field?.readOnly || element.ariaReadOnly === "true") throw notEditable(selector, "is read-only");
    approach(element, selector);
    beginTyping(element, secret);
    element.focus();
    isSecret(element); // Some fields become one only while they have the focus.
    const taken = field ? fitting(field, text, clear) : text;
    if (text && !taken) throw new Fault("invalid_value", `the field is full, at its maxlength of ${field?.maxLength}`);
    // An editor has its own ways to keep spaces and lines.
    const plain = (/** @type {string} */ words) => words.replace(/[\s\u200b\ufeff]+/g, "");
    const held = () => (field ? field.value : plain(element.textContent ?? ""));
    const before = held();
    const wanted = field ? fill(field, taken, clear) : (clear ? "" : before) + plain(text);
    if (!field) compose(element, text, clear);
    // Frameworks and editors put a value back in microtasks. A whole task could lose the page to a navigation.
    for (let turn = 0; turn < 10; turn++) await null;
    const refused = wasRefused(before, wanted, held(), clear);
    const value = held() === wanted || isSecret(element) ? null : cut(field?.value ?? element.innerText, MAX_VALUE);
    const altered = held() !== wanted;
    if (!refused) element.dispatchEvent(new Event("change", { bubbles: true }));
    return { refused, altered, value, taken: [...taken].length, secret: isSecret(element) };
  },

  /** @param {{selector: string, by: "value" | "label" | "index", wanted: (string | number)[]}} params */
  async select_option({ selector, by, wanted }) {
    const select = findEnabled(selector);
    if (!(select instanceof HTMLSelectElement)) throw notEditable(selector, "is not a select");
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
    announce(select);
    for (let turn = 0; turn < 10; turn++) await null;
    // A select that serves as a menu goes back to its prompt once it has acted.
    const undone = picked() !== wantedNow && select.value !== "";
    if (undone) throw new Fault("invalid_value", `the page changed the choice to ${JSON.stringify(select.value)}`);
    return { values };
  },

  /** @param {{selector: string, count: number}} params */
  upload_begin({ selector, count }) {
    const input = findEnabled(selector, isOffered);
    if (!(input instanceof HTMLInputElement) || input.type !== "file") throw notEditable(selector, "is not a file input");
    if (count > 1 && !input.multiple) throw new Fault("invalid_value", "this input takes one file");
    uploads = Array.from({ length: count }, () => []);
    return {};
  },

  /** @param {{index: number, number: number, base64: string}} params */
  upload_piece({ index, number, base64 }) {
    if (!uploads[index]) throw new Fault("page_changed", "the page was replaced during the upload");
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    uploads[index][number] = bytes;
    return {};
  },

  /** @param {{selector: string, files: {name: string, type: string}[]}} params */
  upload_end({ selector, files }) {
    if (uploads.length !== files.length) throw new Fault("page_changed", "the page was replaced during the upload");
    const input = /** @type {HTMLInputElement} */ (findVisible(selector, isOffered));
    const transfer = new DataTransfer();
    files.forEach(({ name, type }, index) => transfer.items.add(new File(uploads[index], name, { type })));
    uploads = [];
    input.files = transfer.files;
    announce(input);
    return {};
  },

  /** @param {{selector: string}} params */
  focus({ selector }) {
    const element = findVisible(selector);
    element.focus();
    return { focused: hasFocus(element) };
  },

  /** @param {{selector: string | null}} params */
  blur({ selector }) {
    const element = selector ? findVisible(selector) : /** @type {HTMLElement | null} */ (document.activeElement);
    element?.blur();
    return { blurred: true };
  },
};
