// Files come in pieces, and go to a file input or to the one that a button opens a chooser for.

import { Fault, drawnParent, is, lineage } from "./base.js";
import { announce, locked, notEditable } from "./edit.js";
import { controlOf, findVisible, tally } from "./find.js";
import { isDisabled, isVisible } from "./visible.js";

const FILE_INPUT = "input[type=file]";

/** The pieces of each file of the upload in hand. @type {Uint8Array<ArrayBuffer>[][]} */
let uploads = [];
/** The input whose chooser the page has opened. @type {HTMLInputElement | null} */
export let chooser = null;

/** For the driver that has caught a chooser. @param {HTMLInputElement | null} input */
export function setChooser(input) {
  chooser = input;
}

/** A file input is commonly hidden behind a button, so it counts by what it stands in. @param {Element} element */
function isOffered(element) {
  return isVisible(element) || (is(element, FILE_INPUT) && isVisible(drawnParent(element) ?? element));
}

/** Null for an element that has to be clicked. @param {string} selector */
function findInput(selector) {
  const element = findVisible(selector, isOffered);
  if (isDisabled(element)) throw locked(selector, "is disabled");
  if (is(element, "input:not([type=file], [type=button], [readonly]), select, textarea")) throw notEditable(selector, "is not a file input");
  const direct = lineage(element).some((each) => is(each, `label, ${FILE_INPUT}`));
  const input = /** @type {HTMLInputElement | null} */ (direct ? controlOf(element, (each) => is(each, FILE_INPUT)) : null);
  const ticks = element instanceof HTMLLabelElement && element.control?.matches("[type=checkbox], [type=radio]");
  if (!input && ticks) throw notEditable(selector, "is not a file input");
  return input;
}

/** @param {HTMLInputElement | null} input @param {number} count */
function checkRoom(input, count) {
  if (input && count > 1 && !input.multiple) throw new Fault("invalid_value", "this input takes one file");
}

export const uploading = {
  /** @param {{selector: string, count: number}} params */
  upload_begin({ selector, count }) {
    const input = findInput(selector);
    checkRoom(input, count);
    uploads = Array.from({ length: count }, () => []);
    chooser = null;
    return { needs_click: !input, ...tally() };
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

  /** Without a selector, they go to the chooser. @param {{selector: string | null, files: {name: string, type: string}[]}} params */
  upload_end({ selector, files }) {
    const input = selector ? findInput(selector) : chooser;
    if (!input || uploads.length !== files.length) throw new Fault("page_changed", "the page was replaced during the upload");
    const pieces = uploads.splice(0);
    chooser = null;
    checkRoom(input, files.length);
    const transfer = new DataTransfer();
    files.forEach(({ name, type }, index) => transfer.items.add(new File(pieces[index], name, { type })));
    input.files = transfer.files;
    announce(input);
    return {};
  },
};
