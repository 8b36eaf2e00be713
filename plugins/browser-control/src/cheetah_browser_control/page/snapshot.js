// A compact outline of what a person can see and use. Each control gets a reference that works as a selector.

import { cut, find, labelsOf, references } from "./find.js";
import { isSecret } from "./secret.js";

const MAX_INDENT = 20;
const MAX_NAME = 200;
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
const OPAQUE = "iframe, select, textarea";

/** @type {WeakMap<Element, string>} */
const named = new WeakMap();

/** @param {string | null | undefined} text */
function oneLine(text) {
  return (text ?? "").replace(/\s+/g, " ").trim();
}

/** A form's field can be named "matches", and hide the method. @param {Element} element @param {string} css */
function is(element, css) {
  return Element.prototype.matches.call(element, css);
}

/** @param {Element} element */
function roleOf(element) {
  const stated = element.getAttribute("role")?.match(/[a-z-]+/)?.[0];
  if (stated) return ["none", "presentation"].includes(stated) ? undefined : stated;
  if (element instanceof HTMLInputElement) return INPUT_ROLES.get(element.type) ?? "textbox";
  if (is(element, "a[href]")) return "link";
  if (is(element, "[contenteditable]:read-write")) return "textbox";
  return ROLES.get(element.localName) ?? (is(element, "[onclick], [tabindex='0']") ? "generic" : undefined);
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
    NAMED_BY_CONTENT.includes(role) ? field.innerText || element.querySelector("[alt]")?.getAttribute("alt") : "",
    element.getAttribute("placeholder"),
    element.getAttribute("title"),
  ];
  return cut(candidates.map(oneLine).find(Boolean) ?? "", MAX_NAME);
}

/** @param {Element} element @param {string} role */
function statesOf(element, role) {
  const field = /** @type {HTMLInputElement} */ (element);
  const quoted = (/** @type {string} */ text) => JSON.stringify(cut(text, MAX_NAME));
  const holdsText = is(element, "input, select, textarea") && !NAMED_BY_CONTENT.includes(role);
  return [
    /^h[1-6]$/.test(element.localName) && `level=${element.localName[1]}`,
    is(element, ":checked, [aria-checked=true]") && "checked",
    is(element, "[aria-selected=true]") && "selected",
    is(element, "[aria-expanded=true], details[open] > summary") && "expanded",
    is(element, ":disabled, [aria-disabled=true]") && "disabled",
    holdsText && field.value && (isSecret(field) ? "filled" : `value=${quoted(field.value)}`),
    element instanceof HTMLSelectElement &&
      `options=${JSON.stringify([...element.options].slice(0, 50).map((option) => cut(option.label, MAX_NAME)))}`,
    is(element, "a[href]") && `href=${quoted(element.getAttribute("href") ?? "")}`,
  ].filter(Boolean);
}

/** @param {Element} element @returns {Node[]} */
function drawnChildren(element) {
  if (is(element, "details:not([open])")) return [...element.querySelectorAll(":scope > summary")];
  const slotted = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  return slotted.length ? slotted : [...(element.shadowRoot instanceof ShadowRoot ? element.shadowRoot : element).childNodes];
}

export const outlining = {
  /** @param {{selector: string | null, max_chars: number, next_reference: number}} params */
  get_snapshot({ selector, max_chars, next_reference }) {
    const start = selector ? find(selector) : (document.body ?? document.documentElement);
    /** @type {{node: Node, depth: number, said: boolean}[]} */
    const stack = start ? [{ node: start, depth: 0, said: false }] : [];
    let snapshot = "";
    for (let item; snapshot.length <= max_chars && (item = stack.pop()); ) {
      let { node, depth, said } = item;
      const indent = "  ".repeat(Math.min(depth, MAX_INDENT));
      if (node instanceof Text && !said && oneLine(node.data)) snapshot += `${indent}- ${JSON.stringify(oneLine(node.data))}\n`;
      if (!(node instanceof Element) || is(node, "[aria-hidden=true], noscript")) continue;
      const style = getComputedStyle(node);
      if (style.display === "none") continue;
      // What is inside a hidden element can make itself visible again.
      const shown = style.visibility === "visible";
      const role = shown && roleOf(node);
      if (role) {
        const name = nameOf(node, role);
        const words = [role, name && JSON.stringify(name), ...statesOf(node, role)];
        if (!STRUCTURE.includes(role)) {
          const reference = named.get(node) ?? `@e${next_reference++}`;
          named.set(node, reference);
          references.set(reference, new WeakRef(node));
          words.push(reference);
        }
        snapshot += `${indent}- ${words.filter(Boolean).join(" ")}\n`;
        depth += 1;
        said ||= Boolean(name) && NAMED_BY_CONTENT.includes(role);
      }
      if (is(node, OPAQUE) || (role === "textbox" && isSecret(node))) continue;
      said ||= node instanceof HTMLLabelElement && node.control !== null;
      for (const child of drawnChildren(node).reverse()) {
        if (shown || child instanceof Element) stack.push({ node: child, depth, said });
      }
    }
    const truncated = snapshot.length > max_chars;
    // Cut between lines: half a reference would name another element.
    if (truncated) snapshot = snapshot.slice(0, snapshot.lastIndexOf("\n", max_chars - 1) + 1);
    return { snapshot, truncated, url: location.href, title: document.title, next_reference };
  },
};
