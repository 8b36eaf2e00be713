// A compact outline of what a person can see and use. Each control gets a reference that works as a selector.

import { cut, drawnChildren, drawnParent, is, oneLine } from "./base.js";
import { countReferences, isClickable, listening, referenceTo } from "./controls.js";
import { findVisible } from "./find.js";
import { NAMED_BY_CONTENT, generatedText, nameOf, placeholderOf } from "./names.js";
import { WIDGETS, checkedOf, expandedOf, levelOf, roleOf, setOf } from "./roles.js";
import { scrolls } from "./scroll.js";
import { isSecret } from "./secret.js";
import { runsOn } from "./text.js";
import { isDrawn, isVisible } from "./visible.js";

const MAX_INDENT = 20;
const MAX_NAME = 200;
const MAX_OPTIONS = 50;
const SKIN_PX = 8;
// Their text says all that there is to say.
const PROSE = setOf(`blockquote caption code definition emphasis insertion mark paragraph rowgroup sectionfooter sectionheader
  separator strong subscript superscript term time`);
const CELLS = setOf("cell columnheader gridcell rowheader");
const STRUCTURE = setOf("cell columnheader deletion list listitem row rowheader");
const OPAQUE = setOf("iframe noscript script select style textarea");
const STATEFUL = `a, button, h1, h2, h3, h4, h5, h6, input, select, summary, textarea, [role], [aria-checked], [aria-current],
  [aria-disabled], [aria-expanded], [aria-pressed], [aria-selected], [contenteditable], meter, progress`;

/** @param {string} text */
function shorten(text) {
  const start = cut(text, MAX_NAME);
  return start.length < text.length ? `${start}…` : text;
}

/** @param {HTMLSelectElement} select @param {boolean} whole */
function choicesOf(select, whole) {
  const labels = (/** @type {HTMLOptionElement[]} */ options) => JSON.stringify(options.map((option) => shorten(option.label)));
  const options = [...select.options].filter((option) => !option.hidden);
  const listed = whole ? options : options.slice(0, MAX_OPTIONS);
  const chosen = [...select.selectedOptions];
  return [
    (chosen.length > 1 || chosen.some((option) => option.label !== select.value)) && `selected=${labels(chosen)}`,
    `options=${labels(listed)}`,
    listed.length < options.length && `more_options=${options.length - listed.length}`,
  ];
}

/** @param {Element} element @param {string} role @param {string} name @param {boolean} whole The snapshot is of this element, so nothing is cut. */
function statesOf(element, role, name, whole) {
  if (!is(element, STATEFUL)) return [];
  const field = /** @type {HTMLInputElement} */ (element);
  const quoted = (/** @type {string} */ text) => JSON.stringify(whole ? text : shorten(text));
  const holdsText = is(element, "input, select, textarea, meter, progress") && !NAMED_BY_CONTENT.has(role);
  const value = holdsText ? String(field.value) : "";
  const [checked, expanded, placeholder] = [checkedOf(element), expandedOf(element), placeholderOf(element)];
  return [
    role === "heading" && `level=${levelOf(element)}`,
    checked && (checked === "mixed" ? "mixed" : "checked"),
    is(element, "[aria-pressed=true]") && "pressed",
    is(element, "[aria-current]:not([aria-current=false], [aria-current=''])") && "current",
    is(element, "[aria-selected=true]") && "selected",
    expanded !== null && (expanded ? "expanded" : "collapsed"),
    is(element, "[readonly], [aria-readonly=true]") && "readonly",
    is(element, ":required, [aria-required=true]") && "required",
    is(element, ":user-invalid, [aria-invalid=true]") && "invalid",
    is(element, ":disabled, [aria-disabled=true]") && "disabled",
    value && (isSecret(field) ? "filled" : `value=${quoted(value)}`),
    !value && placeholder && placeholder !== name && `placeholder=${quoted(placeholder)}`,
    !holdsText && element.ariaValueNow && `value=${quoted(element.ariaValueText ?? element.ariaValueNow)}`,
    role === "button" && element instanceof HTMLInputElement && element.value && !name.includes(oneLine(element.value)) &&
      `value=${quoted(element.files ? [...element.files].map((file) => file.name).join(", ") : element.value)}`,
    ...(element instanceof HTMLSelectElement ? choicesOf(element, whole) : []),
    is(element, "a[href]") && `href=${quoted(element.getAttribute("href") ?? "")}`,
  ];
}

/** Whether an element is only the skin of one control. @param {Element} element */
function isSkin(element) {
  /** @type {Node} */
  let inner = element;
  while (inner instanceof Element && (inner === element || !roleOf(inner))) {
    /** @type {Node[]} */
    const parts = drawnChildren(inner).filter((child) => (child instanceof Element ? !is(child, "style") : child instanceof Text && /\S/.test(child.data)));
    if (parts.length !== 1) return false;
    [inner] = parts;
  }
  if (!(inner instanceof Element) || !WIDGETS.has(roleOf(inner))) return false;
  const [outer, box] = [element.getBoundingClientRect(), inner.getBoundingClientRect()];
  return outer.width - box.width <= SKIN_PX && outer.height - box.height <= SKIN_PX;
}

/** An element's line, if it gets one. @param {Element} element @param {CSSStyleDeclaration} style @param {boolean} whole @param {boolean} inButton */
function entryFor(element, style, whole, inButton) {
  const own = roleOf(element);
  const scrollable = /auto|scroll/.test(style.overflow) && !OPAQUE.has(element.localName) && scrolls(element, ["X", "Y"]);
  // A list that listens does so for its items.
  const delegated = (own === "listitem" || own === "row") && listening.has(/** @type {Element} */ (drawnParent(element)));
  const clickable = inButton && !own ? listening.has(element) : isClickable(element);
  const usable = scrollable || delegated || (clickable && (Boolean(own) || whole || !isSkin(element)));
  const silent = !own || PROSE.has(own) || (own === "img" && (is(element, "[aria-hidden=true]") || (is(element, "svg") && !nameOf(element))));
  if (silent && !usable) return null;
  // An empty cell still keeps the columns in line.
  if (!isVisible(element) && !(CELLS.has(own) && isVisible(element.parentElement ?? element))) return null;
  const role = silent && own !== "img" ? "generic" : own;
  const name = shorten(nameOf(element, NAMED_BY_CONTENT.has(role) && !CELLS.has(role)));
  const states = [...statesOf(element, role, name, whole), scrollable && "scrollable"];
  const reference = usable || !STRUCTURE.has(role) || (name && role === "list") ? referenceTo(element) : "";
  return { role, name, rest: [...states, reference].filter(Boolean).join(" ") };
}

/** @typedef {{depth: number, role: string, name: string, rest: string}} Line */

/** Lines, in which the text that reads as one run is one. */
class Outline {
  constructor() {
    /** @type {Line[]} */
    this.lines = [];
    /** The length of all but the last two lines, which can still change. */
    this.length = 0;
    this.counted = 0;
    /** The last piece of a run that the next can join. @type {Text | true | null} */
    this.run = null;
  }

  /** @param {Line} line */
  static print({ depth, role, name, rest }) {
    return `${"  ".repeat(Math.min(depth, MAX_INDENT))}- ${[role, name && JSON.stringify(name), rest].filter(Boolean).join(" ")}\n`;
  }

  /** @param {Line} line */
  add(line) {
    this.lines.push(line);
    this.run = null;
    while (this.counted < this.lines.length - 2) this.length += Outline.print(this.lines[this.counted++]).length;
  }

  /** @param {string} text @param {number} depth @param {Text | null} node */
  say(text, depth, node) {
    if (this.run) this.lines[this.lines.length - 1].name += (node && this.run !== true && runsOn(this.run, node) ? "" : " ") + text;
    else this.add({ depth, role: "", name: text, rest: "" });
    this.run = node ?? true;
  }

  /** An element has ended. If it is known by its text and holds only that, one line does for both. @param {Line} line */
  close(line) {
    this.run = null;
    const [above, last] = [this.lines.at(-2), this.lines[this.lines.length - 1]];
    if (above !== line || last.role || line.name || !(line.role === "generic" || CELLS.has(line.role))) return;
    line.name = last.name;
    this.lines.pop();
  }
}

export const outlining = {
  /** Whole lines, until there are over `max_chars`. @param {{selector: string | null, max_chars: number, next_reference: number}} params */
  get_snapshot({ selector, max_chars, next_reference }) {
    countReferences(next_reference);
    const start = selector ? findVisible(selector) : (document.body ?? document.documentElement);
    const outline = new Outline();
    // `said` is the name that has been given for this content already. A function is what ends an element.
    /** @type {({node: Node, depth: number, said: string, inButton: boolean} | (() => void))[]} */
    const stack = start ? [{ node: start, depth: 0, said: "", inButton: false }] : [];
    for (let item; outline.length <= max_chars && (item = stack.pop()); ) {
      if (typeof item === "function") {
        item();
        continue;
      }
      let { node, depth, said, inButton } = item;
      if (node instanceof Text) {
        const text = oneLine(node.data);
        if (text && !said.includes(text.toLowerCase()) && isDrawn(node)) outline.say(text, depth, node);
      }
      if (!(node instanceof Element)) continue;
      const element = node;
      const style = getComputedStyle(element);
      const { display } = style;
      if (display === "none" && !is(element, "input")) continue;
      // What is inside a hidden element can make itself visible again.
      const entry = entryFor(element, style, element === start, inButton);
      const line = entry && { ...entry, depth: depth++ };
      const apart = (display !== "inline" && display !== "contents") || is(element, "br, label");
      if (line) outline.add(line);
      inButton ||= line?.role === "button";
      if (line?.name && (line.role === "generic" || NAMED_BY_CONTENT.has(line.role))) said = line.name.toLowerCase();
      if (apart) outline.run = null;
      if (OPAQUE.has(element.localName) || (line?.role === "textbox" && isSecret(element))) continue;
      const control = element instanceof HTMLLabelElement && element !== start ? element.control : null;
      if (control && isVisible(control)) said = shorten(nameOf(control)).toLowerCase();
      const generate = (/** @type {"::before" | "::after"} */ where) => {
        const text = oneLine(generatedText(element, where));
        if (/[\p{L}\p{N}]/u.test(text) && !said.includes(text.toLowerCase()) && isDrawn(element)) outline.say(text, depth, null);
      };
      generate("::before");
      stack.push(() => {
        generate("::after");
        if (line) outline.close(line);
        if (apart) outline.run = null;
      });
      for (const child of drawnChildren(element).reverse()) stack.push({ node: child, depth, said, inButton });
    }
    const snapshot = outline.lines.map(Outline.print).join("");
    return { snapshot, truncated: stack.length > 0, url: location.href, title: document.title, next_reference: countReferences(0) };
  },
};
