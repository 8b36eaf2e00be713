// An element's accessible name, by the W3C's computation as Chromium does it. No name holds a secret field's value.

import { drawnChildren, is, labelsOf, oneLine, rootOf, transformed } from "./base.js";
import { roleOf, setOf } from "./roles.js";
import { isSecret } from "./secret.js";

/** `seen` stops circles. `referred` is set under `aria-labelledby`, and `unhide` where that names hidden content. `sought` is in capitals. */
/** @typedef {{seen: Set<Element>, referred: boolean, unhide: boolean, styled: boolean, depth: number, sought: string}} Trail */

const MAX_NAME_DEPTH = 200;
export const NAMED_BY_CONTENT = setOf(`button cell checkbox columnheader gridcell heading link menuitem menuitemcheckbox
  menuitemradio option radio rowheader switch tab term tooltip treeitem`);
// Their content is no part of the name of what they are in.
const CLOSED = setOf(`alert alertdialog application article banner combobox complementary contentinfo dialog document feed
  figure form grid group iframe img listbox log main marquee menu menubar navigation note radiogroup search separator status
  table tablist tabpanel timer toolbar tree treegrid`);
const RANGES = setOf("meter progressbar scrollbar slider spinbutton");
const CAPTIONS = new Map(Object.entries({ fieldset: "legend", table: "caption" }));
const BUTTON_WORDS = new Map(Object.entries({ submit: "Submit", reset: "Reset", image: "Submit", file: "Choose File" }));

/** The text that a style sheet puts before or after an element. @param {Element} element @param {"::before" | "::after"} where */
export function generatedText(element, where) {
  const style = getComputedStyle(element, where);
  const { content } = style;
  if (!content.includes('"') || style.display === "none" || style.visibility !== "visible") return "";
  // After a slash comes the text that stands for it.
  const tokens = [...content.matchAll(/url\("(?:\\.|[^"\\])*"\)|"(?:\\.|[^"\\])*"|\//gs)].map(([token]) => token);
  const strings = tokens.slice(tokens.indexOf("/") + 1).filter((token) => token.startsWith('"'));
  const unescape = (/** @type {string} */ _, /** @type {string} */ hex, /** @type {string} */ plain) => plain ?? String.fromCodePoint(parseInt(hex, 16));
  const text = strings.map((token) => token.slice(1, -1).replace(/\\(?:([\da-f]{1,6}) ?|(.))/gis, unescape)).join("");
  return style.display === "inline" ? text : ` ${text} `;
}

/** @param {Element} element @param {Trail} trail */
function contentOf(element, trail) {
  if (trail.depth > MAX_NAME_DEPTH || (element.hasAttribute("contenteditable") && isSecret(element))) return "";
  const inner = { ...trail, depth: trail.depth + 1 };
  const style = getComputedStyle(element);
  const shown = trail.unhide || style.visibility === "visible";
  let text = "";
  for (const child of drawnChildren(element)) {
    let part = "";
    if (child instanceof Text && shown) part = trail.styled ? transformed(child.data, style) : child.data;
    else if (child instanceof Element) part = contribution(child, inner);
    if (trail.sought && !trail.sought.includes(oneLine(part).toUpperCase())) return part;
    text += part;
  }
  return generatedText(element, "::before") + text + generatedText(element, "::after");
}

/** What a control that stands inside a label adds to it, or null for any other element. @param {Element} element @param {string} role */
function embeddedValue(element, role) {
  if (element instanceof HTMLSelectElement) return [...element.selectedOptions].map((option) => option.label).join(" ");
  const native = is(element, "input, textarea, meter, progress");
  if (!RANGES.has(role) && !(native && ["combobox", "searchbox", "textbox"].includes(role))) return null;
  return isSecret(element) ? "" : (element.ariaValueText ?? element.ariaValueNow ?? String(native ? Reflect.get(element, "value") : ""));
}

/** What an element adds to the name of another. @param {Element} element @param {Trail} trail @returns {string} */
function contribution(element, trail) {
  if (trail.seen.has(element) || is(element, "script, style, noscript, template, title, desc")) return "";
  const { display, visibility } = getComputedStyle(element);
  if (!trail.unhide && (display === "none" || is(element, "[aria-hidden=true]"))) return "";
  if (element.localName === "br") return " ";
  const role = roleOf(element);
  const own = (trail.unhide || visibility === "visible") && (embeddedValue(element, role) || givenName(element, trail));
  if (own) return ` ${own} `;
  const closed = is(element, "select, textarea") || (CLOSED.has(role) && !trail.referred);
  const text = closed ? "" : contentOf(element, trail);
  if (!text.trim() && element.hasAttribute("title")) return ` ${element.getAttribute("title")} `;
  return display === "inline" || display === "contents" ? text : ` ${text} `;
}

/** The text of each element that labels this one. @param {Element} element @param {Trail} trail */
function referredTexts(element, trail) {
  const ids = trail.referred ? null : element.getAttribute("aria-labelledby");
  return (ids?.trim().split(/\s+/) ?? []).flatMap((id) => {
    const label = rootOf(element).getElementById(id);
    if (!label) return [];
    const unhide = !label.checkVisibility({ visibilityProperty: true }) || Boolean(label.closest("[aria-hidden=true]"));
    const inner = { ...trail, referred: true, unhide };
    return oneLine(label === element ? givenName(element, inner) || contentOf(element, inner) : contribution(label, inner));
  });
}

/** @param {Element} element @param {Trail} trail */
function labelTexts(element, trail) {
  if (!is(element, "button, input, meter, output, progress, select, textarea")) return [];
  return labelsOf(element).map((label) => oneLine(label.ariaLabel || contentOf(label, { ...trail, seen: new Set([...trail.seen, element]) })));
}

/** The name that the page gives an element, as against one from its content. @param {Element} element @param {Trail} trail @returns {string} */
function givenName(element, trail) {
  const labelled = oneLine(referredTexts(element, trail).join(" ")) || oneLine(element.getAttribute("aria-label"));
  const named = labelled || (trail.depth ? "" : oneLine(labelTexts(element, trail).join(" ")));
  if (named) return named;
  if (element instanceof HTMLInputElement && ["button", "file", "image", "reset", "submit"].includes(element.type)) {
    const said = (element.type === "image" && element.alt) || (element.type === "file" ? null : element.getAttribute("value"));
    return oneLine(said ?? BUTTON_WORDS.get(element.type));
  }
  if (is(element, "img, area")) return oneLine(element.getAttribute("alt"));
  if (is(element, "optgroup, option")) return oneLine(element.getAttribute("label") ?? (element instanceof HTMLOptionElement ? element.text : ""));
  if (element instanceof SVGElement) return oneLine([...element.children].find((child) => child.localName === "title")?.textContent);
  const caption = CAPTIONS.has(element.localName) && element.querySelector(`:scope > ${CAPTIONS.get(element.localName)}`);
  return caption ? oneLine(contribution(caption, { ...trail, depth: trail.depth + 1 })) : "";
}

/** @param {Element} element @param {boolean} styled @returns {Trail} */
function trailFrom(element, styled, sought = "") {
  return { seen: new Set([element]), referred: false, unhide: false, styled, depth: 0, sought: sought.toUpperCase() };
}

/**
 * @param {Element} element @param {boolean} [byContent] Whether its content may name it. Its role says, by default.
 * @param {boolean} [styled] Whether a style sheet's capitals count, as they do for Chromium.
 * @param {string} [sought] The one name of interest, in any case. Another may then be cut down to a part that shows it to differ.
 */
export function nameOf(element, byContent = NAMED_BY_CONTENT.has(roleOf(element)), styled = true, sought = "") {
  const trail = trailFrom(element, styled, sought);
  const name = givenName(element, trail) || (byContent && oneLine(contentOf(element, trail)));
  return name || oneLine(element.getAttribute("title")) || placeholderOf(element);
}

/** @param {Element} element */
export function placeholderOf(element) {
  return oneLine(element.getAttribute(is(element, "input, textarea") ? "placeholder" : "aria-placeholder"));
}

/** Each text that labels a control, and all of them together. @param {Element} element */
export function labelsFor(element) {
  if (!labelsOf(element).length && !is(element, "[aria-label], [aria-labelledby]")) return [];
  const trail = trailFrom(element, false);
  const referred = referredTexts(element, trail);
  return [...referred, referred.join(" "), element.getAttribute("aria-label"), ...labelTexts(element, trail)].map(oneLine).filter(Boolean);
}
