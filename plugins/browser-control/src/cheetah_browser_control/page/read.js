// Operations that change nothing.

import { cut, find, findAll, hasSize, isVisible, shadowRoots } from "./find.js";

const BODY_TEXT_LIMIT = 5000;
const ELEMENT_TEXT_LIMIT = 200;

/** @param {Element} element */
function describe(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return {
    tag: element.localName,
    id: element.getAttribute("id") ?? "",
    class: element.getAttribute("class") ?? "",
    text: cut((element.textContent ?? "").trim(), ELEMENT_TEXT_LIMIT),
    rect: { x, y, width, height },
    visible: hasSize(element),
  };
}

/** Outer HTML, with open shadow roots as declarative templates. @param {Element} element */
function serialize(element) {
  const roots = shadowRoots(element);
  if (!roots.length) return element.outerHTML;
  // A copy in an inert document gives the tags without running a custom element's constructor.
  const shell = document.implementation.createHTMLDocument().importNode(element, false).outerHTML;
  const end = shell.lastIndexOf("</");
  return shell.slice(0, end) + element.getHTML({ shadowRoots: roots }) + shell.slice(end);
}

/** @param {string} text */
function digest(text) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x1000193);
  return `${text.length}:${hash}`;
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
    if (selector) return { text: find(selector).textContent ?? "" };
    const whole = document.body?.innerText ?? document.documentElement?.textContent ?? "";
    const text = cut(whole, BODY_TEXT_LIMIT);
    return { text, truncated: text.length < whole.length };
  },

  /** @param {{selector?: string | null}} params */
  get_dom({ selector }) {
    if (selector) return { html: serialize(find(selector)), url: location.href };
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
    const root = document.documentElement;
    return { html: doctype + (root ? serialize(root) : ""), url: location.href };
  },

  /** @param {{selector: string}} params */
  get_element_info: ({ selector }) => describe(find(selector)),

  /** @param {{selector: string, attribute: string}} params */
  get_attribute: ({ selector, attribute }) => ({ value: find(selector).getAttribute(attribute) }),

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
    for (const root of [document, ...shadowRoots(document)]) {
      observer.observe(root, { subtree: true, childList: true, characterData: true });
    }
    await new Promise((resolve) => setTimeout(resolve, quiet ? quiet_ms : 10));
    observer.disconnect();
    return { quiet };
  },

  /** Let the tasks that an input queued run, such as a form's submission. */
  async tick() {
    await new Promise((resolve) => setTimeout(resolve));
    return {};
  },
};

/** @param {Element} element */
function substance(element) {
  const linked = [element, ...element.querySelectorAll("[href], [src]")];
  const links = linked.map((each) => each.getAttribute("href") ?? each.getAttribute("src"));
  return [element.textContent, element.shadowRoot?.textContent, ...links].join(" ");
}
