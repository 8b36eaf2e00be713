// Operations that change nothing.

import { Fault, allRoots, cut, is, pause, shadowRoots } from "./base.js";
import { controlOf, find, findAll, findVisible, tally } from "./find.js";
import { checkedOf, isCheckable } from "./roles.js";
import { isSecret } from "./secret.js";
import { isVisible } from "./visible.js";

const MASK = "********";
const BODY_TEXT_LIMIT = 5000;
const ELEMENT_TEXT_LIMIT = 200;

/** The secret fields in or at `scope` whose value is their text. @param {Element | ShadowRoot} scope */
function secretTextsIn(scope) {
  const fields = [...(scope instanceof Element ? [scope] : []), ...scope.querySelectorAll("textarea, [contenteditable]")];
  return fields.filter((field) => is(field, "textarea, [contenteditable]") && field.textContent && isSecret(field));
}

/** Its `textContent`, with a mask for that of each secret field. @param {Element} element */
function plainText(element) {
  const fields = secretTextsIn(element);
  if (!fields.length) return element.textContent ?? "";
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  let text = "";
  for (let node, last; (node = walker.nextNode()); ) {
    const field = fields.find((each) => each.contains(walker.currentNode));
    text += !field ? node.nodeValue : field === last ? "" : MASK;
    last = field;
  }
  return text;
}

/** @param {Element} element */
function describe(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return {
    tag: element.localName,
    id: element.getAttribute("id") ?? "",
    class: element.getAttribute("class") ?? "",
    text: cut(plainText(element).trim(), ELEMENT_TEXT_LIMIT),
    rect: { x, y, width, height },
    visible: isVisible(element),
  };
}

/** Outer HTML, without the secrets that are in `value` attributes or are a field's text. @param {Element} element */
function serialize(element) {
  const roots = shadowRoots(element);
  const filled = [element, ...[element, ...roots].flatMap((root) => [...root.querySelectorAll("input[value]")])];
  const attribute = (/** @type {string} */ value) => {
    const carrier = document.createElement("b");
    carrier.setAttribute("value", value);
    return carrier.outerHTML.slice("<b".length, -"></b>".length);
  };
  let html = withShadows(element, roots);
  for (const field of filled) {
    const value = isSecret(field) && field.getAttribute("value");
    if (value) html = html.replaceAll(attribute(value), attribute(MASK));
  }
  for (const field of [element, ...roots].flatMap(secretTextsIn)) {
    const [whole, end] = [field.outerHTML, `</${field.localName}>`];
    html = html.replaceAll(whole, () => whole.slice(0, -(field.innerHTML + end).length) + MASK + end);
  }
  return html;
}

/** Open shadow roots become declarative templates. @param {Element} element @param {readonly ShadowRoot[]} roots */
function withShadows(element, roots) {
  if (!roots.length) return element.outerHTML;
  // A copy in an inert document gives the tags without running a custom element's constructor.
  const shell = document.implementation.createHTMLDocument().importNode(element, false).outerHTML;
  const end = shell.lastIndexOf("</");
  return shell.slice(0, end) + element.getHTML({ shadowRoots: [...roots] }) + shell.slice(end);
}

/** @param {string} text */
function digest(text) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x1000193);
  return `${text.length}:${hash}`;
}

/** Of the response that gave this document, or 0. */
function httpStatus() {
  const [entry] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  return entry?.responseStatus ?? 0;
}

/** @param {Element} element */
function holdsValue(element) {
  return is(element, "input, select, textarea, output, progress, meter, [contenteditable]:read-write, [aria-valuenow], [role=combobox], [role=textbox]") || isCheckable(element);
}

/** @param {Element} field */
function valueOf(field) {
  if (isSecret(field)) return { value: null, secret: true };
  if (field instanceof HTMLSelectElement) return { value: field.value, values: [...field.selectedOptions].map((option) => option.value) };
  if (field instanceof HTMLInputElement && field.files) {
    const values = [...field.files].map((file) => file.name);
    return { value: values[0] ?? "", values };
  }
  const native = is(field, "input, textarea, output, progress, meter") ? String(Reflect.get(field, "value")) : null;
  if (isCheckable(field)) return { value: native, checked: checkedOf(field) === true, ...(checkedOf(field) === "mixed" && { mixed: true }) };
  return { value: native ?? field.ariaValueNow ?? (field instanceof HTMLElement ? field.innerText : field.textContent) };
}

export const reading = {
  address: () => ({ url: location.href, title: document.title }),

  get_page_info: () => ({
    url: location.href,
    title: document.title,
    ready_state: document.readyState,
    viewport: { width: innerWidth, height: innerHeight },
    scroll: { x: scrollX, y: scrollY },
  }),

  /** @param {{selector: string | null}} params */
  get_text({ selector }) {
    if (selector) return { text: plainText(find(selector)) };
    const whole = document.body?.innerText ?? document.documentElement?.textContent ?? "";
    const text = cut(whole, BODY_TEXT_LIMIT);
    return { text, truncated: text.length < whole.length };
  },

  /** @param {{selector?: string | null, with_status?: boolean}} params */
  get_dom({ selector, with_status }) {
    if (selector) return { html: serialize(find(selector)), url: location.href };
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
    const root = document.documentElement;
    return { html: doctype + (root ? serialize(root) : ""), url: location.href, ...(with_status && { status: httpStatus() }) };
  },

  /** @param {{selector: string}} params */
  get_element_info: ({ selector }) => describe(find(selector)),

  /** @param {{selector: string, attribute: string}} params */
  get_attribute({ selector, attribute }) {
    const element = find(selector);
    const value = element.getAttribute(attribute);
    return { value: value && attribute.toLowerCase() === "value" && isSecret(element) ? MASK : value };
  },

  /** @param {{selector: string}} params */
  get_value({ selector }) {
    const field = controlOf(findVisible(selector), holdsValue);
    if (!field) throw new Fault("element_not_editable", `${JSON.stringify(selector)} is not a field, and holds no single one`);
    return { ...valueOf(field), ...tally() };
  },

  /** @param {{selector: string, limit: number}} params */
  query_selector_all({ selector, limit }) {
    const found = findAll(selector);
    return { count: found.length, elements: found.slice(0, limit).map(describe), truncated: found.length > limit };
  },

  /** What a wait needs to know. @param {{selector: string, content: boolean}} params */
  observe({ selector, content }) {
    const found = findAll(selector);
    return {
      attached: found.length > 0,
      visible: found.some(isVisible),
      // Only text, links and images count: a "loading" class on the old rows is not new content.
      content: content ? digest(found.map(substance).join("\n")) : null,
    };
  },

  /** Whether the document is loaded and stays as it is for a while. @param {{quiet_ms: number}} params */
  async quiet({ quiet_ms }) {
    let quiet = document.readyState === "complete";
    const observer = new MutationObserver(() => (quiet = false));
    for (const root of allRoots()) {
      observer.observe(root, { subtree: true, childList: true, characterData: true });
    }
    await pause(quiet ? quiet_ms : 10);
    observer.disconnect();
    return { quiet };
  },
};

/** @param {Element} element */
function substance(element) {
  const linked = [element, ...element.querySelectorAll("[href], [src]")];
  const links = linked.map((each) => each.getAttribute("href") ?? each.getAttribute("src"));
  return [element.textContent, element.shadowRoot?.textContent, ...links].join(" ");
}
