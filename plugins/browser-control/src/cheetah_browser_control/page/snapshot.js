// A compact outline of what a person can see and use. Each control gets a reference that works as a selector.

import { cut, labelsOf, references } from "./find.js";
import { invitesClicks } from "./hit.js";
import { isSecret } from "./secret.js";
import { drawnChildren, findVisible, is, isDrawn, isVisible } from "./visible.js";

const MAX_INDENT = 20;
const MAX_NAME = 200;
const MAX_OPTIONS = 50;
const ROLES = new Map(
  Object.entries({
    article: "article", aside: "complementary", button: "button", dialog: "dialog", fieldset: "group",
    footer: "contentinfo", form: "form", h1: "heading", h2: "heading", h3: "heading", h4: "heading",
    h5: "heading", h6: "heading", header: "banner", iframe: "iframe", img: "img", li: "listitem", main: "main",
    nav: "navigation", ol: "list", select: "combobox", summary: "button", table: "table", td: "cell",
    textarea: "textbox", th: "columnheader", tr: "row", ul: "list",
  }),
);
const INPUT_ROLES = new Map(
  Object.entries({
    button: "button", checkbox: "checkbox", file: "button", image: "button", number: "spinbutton",
    radio: "radio", range: "slider", reset: "button", search: "searchbox", submit: "button",
  }),
);
const NAMED_BY_CONTENT = ["button", "checkbox", "heading", "link", "menuitem", "option", "radio", "switch", "tab"];
const STRUCTURE = ["cell", "columnheader", "list", "listitem", "row"];
const OPAQUE = "iframe, select, textarea, script, style, noscript";

/** @type {WeakMap<Element, string>} */
const named = new WeakMap();

/** @param {string | null | undefined} text */
function oneLine(text) {
  return (text ?? "").replace(/\s+/g, " ").trim();
}

/** @param {string} text */
function shorten(text) {
  const start = cut(text, MAX_NAME);
  return start.length < text.length ? `${start}…` : text;
}

/** @param {Element} element */
function roleOf(element) {
  const stated = element.getAttribute("role")?.match(/[a-z-]+/)?.[0];
  if (stated && !["none", "presentation"].includes(stated)) return stated;
  if (element instanceof HTMLInputElement) return INPUT_ROLES.get(element.type) ?? "textbox";
  if (is(element, "a[href]")) return "link";
  if (is(element, "[contenteditable]:read-write")) return "textbox";
  const usual = ROLES.get(element.localName);
  const decorative = (stated || is(element, "[aria-hidden=true], img[alt='']")) && !is(element, "button, iframe, select, summary, textarea");
  return (decorative ? undefined : usual) ?? (isClickable(element) ? "generic" : undefined);
}

/** Whether it shows that a script or a style makes it a control. @param {Element} element */
function isClickable(element) {
  if (element instanceof HTMLLabelElement && element.control) return false;
  return is(element, "[onclick], [tabindex='0'], [draggable=true]") || invitesClicks(element);
}

/** @param {Element} element @param {string} role */
function nameOf(element, role) {
  const root = /** @type {Document | ShadowRoot} */ (element.getRootNode());
  const field = /** @type {HTMLInputElement} */ (element);
  const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const candidates = [
    ids.map((id) => root.getElementById(id)?.textContent).join(" "),
    element.getAttribute("aria-label"),
    labelsOf(field).map((label) => label.innerText).join(" "),
    element.getAttribute("alt"),
    is(element, "input:is([type=button], [type=reset], [type=submit])") ? field.value : "",
    role === "generic" && !element.firstElementChild ? element.textContent : "",
    NAMED_BY_CONTENT.includes(role) ? field.innerText || element.querySelector("[alt]")?.getAttribute("alt") : "",
    element.getAttribute("placeholder"),
    element.getAttribute("title"),
    role === "generic" ? element.querySelector(":scope > title, :scope > svg > title")?.textContent : "",
  ];
  return shorten(candidates.map(oneLine).find(Boolean) ?? "");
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

/** @param {Element} element @param {string} role @param {boolean} whole The snapshot is of this element, so nothing is cut. */
function statesOf(element, role, whole) {
  const field = /** @type {HTMLInputElement} */ (element);
  const quoted = (/** @type {string} */ text) => JSON.stringify(whole ? text : shorten(text));
  const holdsText = is(element, "input, select, textarea") && !NAMED_BY_CONTENT.includes(role);
  return [
    /^h[1-6]$/.test(element.localName) && `level=${element.localName[1]}`,
    is(element, ":checked, [aria-checked=true]") && "checked",
    is(element, "[type=checkbox]:indeterminate, [aria-checked=mixed]") && "mixed",
    is(element, "[aria-pressed=true]") && "pressed",
    is(element, "[aria-current]:not([aria-current=false], [aria-current=''])") && "current",
    is(element, "[aria-selected=true]") && "selected",
    is(element, "[aria-expanded=true], details[open] > summary") && "expanded",
    is(element, "[aria-expanded=false], details:not([open]) > summary") && "collapsed",
    is(element, "[readonly], [aria-readonly=true]") && "readonly",
    is(element, ":required, [aria-required=true]") && "required",
    is(element, ":user-invalid, [aria-invalid=true]") && "invalid",
    is(element, ":disabled, [aria-disabled=true]") && "disabled",
    holdsText && field.value && (isSecret(field) ? "filled" : `value=${quoted(field.value)}`),
    !holdsText && element.ariaValueNow && `value=${quoted(element.ariaValueText ?? element.ariaValueNow)}`,
    ...(element instanceof HTMLSelectElement ? choicesOf(element, whole) : []),
    is(element, "a[href]") && `href=${quoted(element.getAttribute("href") ?? "")}`,
  ].filter(Boolean);
}

export const outlining = {
  /** Whole lines, until there are over `max_chars`. @param {{selector: string | null, max_chars: number, next_reference: number}} params */
  get_snapshot({ selector, max_chars, next_reference }) {
    const start = selector ? findVisible(selector) : (document.body ?? document.documentElement);
    // `said` is the name that has been given for this content already.
    /** @type {{node: Node, depth: number, said: string}[]} */
    const stack = start ? [{ node: start, depth: 0, said: "" }] : [];
    let snapshot = "";
    for (let item; snapshot.length <= max_chars && (item = stack.pop()); ) {
      let { node, depth, said } = item;
      const indent = "  ".repeat(Math.min(depth, MAX_INDENT));
      if (node instanceof Text) {
        const text = oneLine(node.data);
        if (text && !said.includes(text.toLowerCase()) && isDrawn(node)) snapshot += `${indent}- ${JSON.stringify(text)}\n`;
      }
      if (!(node instanceof Element)) continue;
      if (getComputedStyle(node).display === "none" && !is(node, "input")) continue;
      // What is inside a hidden element can make itself visible again.
      const role = roleOf(node);
      // An empty cell still keeps the columns in line.
      if (role && (isVisible(node) || (role === "cell" && isVisible(node.parentElement ?? node)))) {
        const name = nameOf(node, role);
        const words = [role, name && JSON.stringify(name), ...statesOf(node, role, node === start)];
        if (!STRUCTURE.includes(role) || isClickable(node)) {
          const reference = named.get(node) ?? `@e${next_reference++}`;
          named.set(node, reference);
          references.set(reference, new WeakRef(node));
          words.push(reference);
        }
        snapshot += `${indent}- ${words.filter(Boolean).join(" ")}\n`;
        depth += 1;
        if (name && (role === "generic" || NAMED_BY_CONTENT.includes(role))) said = name.toLowerCase();
      }
      if (is(node, OPAQUE) || (role === "textbox" && isSecret(node))) continue;
      const control = node instanceof HTMLLabelElement && node !== start ? node.control : null;
      if (control && isVisible(control)) said = nameOf(control, "").toLowerCase();
      for (const child of drawnChildren(node).reverse()) stack.push({ node: child, depth, said });
    }
    return { snapshot, truncated: stack.length > 0, url: location.href, title: document.title, next_reference };
  },
};
