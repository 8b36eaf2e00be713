// Operations on fields, focus and scrolling.

import { Fault, find } from "./find.js";
import { beginTyping, isSecret } from "./secret.js";

const NOT_TEXT = ["button", "checkbox", "file", "hidden", "image", "radio", "reset", "submit"];

/** The pieces of each file of the upload in hand. @type {Uint8Array<ArrayBuffer>[][]} */
let uploads = [];

/** @param {Element} element @param {Event} [input] */
function announce(element, input = new Event("input", { bubbles: true, composed: true })) {
  element.dispatchEvent(input);
  element.dispatchEvent(new Event("change", { bubbles: true }));
}

/** @param {string} selector @param {string} why */
function notEditable(selector, why) {
  return new Fault("element_not_editable", `${JSON.stringify(selector)} ${why}`);
}

/** @param {string} selector */
function findEnabled(selector) {
  const element = find(selector);
  if (element.matches(":disabled")) throw notEditable(selector, "is disabled");
  return element;
}

/** @param {HTMLInputElement | HTMLTextAreaElement} field @param {string} text @param {boolean} clear */
function fill(field, text, clear) {
  const prototype = field instanceof HTMLInputElement ? HTMLInputElement.prototype : HTMLTextAreaElement.prototype;
  field.focus();
  isSecret(field); // Some fields become one only while they have the focus.
  const before = field.value;
  const wanted = clear ? text : before + text;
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
  announce(field, new InputEvent("input", { bubbles: true, composed: true, inputType: "insertText", data: text }));
}

/** @param {HTMLElement} element @param {string} text @param {boolean} clear */
function compose(element, text, clear) {
  element.focus();
  getSelection()?.selectAllChildren(element);
  if (!clear) getSelection()?.collapseToEnd();
  // The browser fires an event for each line, where the contract is one in all.
  const hush = (/** @type {Event} */ event) => event.stopImmediatePropagation();
  addEventListener("input", hush, true);
  if (text || (clear && element.hasChildNodes())) document.execCommand(text ? "insertText" : "delete", false, text);
  removeEventListener("input", hush, true);
  announce(element, new InputEvent("input", { bubbles: true, composed: true, inputType: "insertText", data: text }));
}

export const editing = {
  /** @param {{selector: string, text: string, clear: boolean, secret: boolean}} params */
  type({ selector, text, clear, secret }) {
    const element = findEnabled(selector);
    beginTyping(element, secret);
    if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) {
      if (NOT_TEXT.includes(element.type)) throw notEditable(selector, `is an input of type ${element.type}`);
      if (element.readOnly) throw notEditable(selector, "is read-only");
      fill(element, text, clear);
    } else if (element.isContentEditable) {
      if (!element.checkVisibility({ visibilityProperty: true })) throw notEditable(selector, "is hidden");
      compose(element, text, clear);
    } else {
      throw notEditable(selector, "is not an input, a textarea or content-editable");
    }
    return { typed: true, secret: isSecret(element) };
  },

  /** @param {{selector: string, by: "value" | "label" | "index", wanted: (string | number)[]}} params */
  select_option({ selector, by, wanted }) {
    const select = findEnabled(selector);
    if (!(select instanceof HTMLSelectElement)) throw notEditable(selector, "is not a select");
    if (!select.multiple && wanted.length !== 1) throw new Fault("invalid_value", "this select takes one option");
    const options = [...select.options];
    const chosen = wanted.map((key) => {
      const option = options.find((each) => each[by] === key && !each.matches(":disabled"));
      if (!option) throw new Fault("option_not_found", `no enabled option has the ${by} ${JSON.stringify(key)}`);
      return option;
    });
    select.focus();
    select.selectedIndex = -1;
    for (const option of chosen) option.selected = true;
    announce(select);
    return { values: chosen.map((option) => option.value) };
  },

  /** @param {{selector: string, count: number}} params */
  upload_begin({ selector, count }) {
    const input = findEnabled(selector);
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
    const input = /** @type {HTMLInputElement} */ (find(selector));
    const transfer = new DataTransfer();
    files.forEach(({ name, type }, index) => transfer.items.add(new File(uploads[index], name, { type })));
    uploads = [];
    input.files = transfer.files;
    announce(input);
    return {};
  },

  /** @param {{selector: string}} params */
  focus({ selector }) {
    const element = find(selector);
    element.focus();
    const { activeElement } = /** @type {Document | ShadowRoot} */ (element.getRootNode());
    return { focused: activeElement === element };
  },

  /** @param {{selector: string | null}} params */
  blur({ selector }) {
    const element = selector ? find(selector) : /** @type {HTMLElement | null} */ (document.activeElement);
    element?.blur();
    return { blurred: true };
  },

  /** @param {{selector: string | null, x: number | null, y: number | null, absolute: boolean}} params */
  scroll({ selector, x, y, absolute }) {
    const element = selector ? find(selector) : null;
    const move = { left: x ?? undefined, top: y ?? undefined, behavior: /** @type {const} */ ("instant") };
    if (absolute) (element ?? window).scrollTo(move);
    else (element ?? window).scrollBy(move);
    return element ? { x: element.scrollLeft, y: element.scrollTop } : { x: scrollX, y: scrollY };
  },
};
