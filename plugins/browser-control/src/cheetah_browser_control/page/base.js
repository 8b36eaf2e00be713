// What every module needs: faults, waits, and the tree as it is drawn. No walk here recurses, since pages can be very deep.

/** A failure with a stable code, which becomes the command's error. */
export class Fault extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** How many timers and frames this script has asked for, which `watch.js` tells from the page's. */
export const asked = { timers: 0, frames: 0 };

/** @param {() => void} callback @param {number} ms */
export function later(callback, ms) {
  asked.timers++;
  return setTimeout(callback, ms);
}

/** Wait, also in a sandboxed document, where timers never fire. @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => {
    later(() => resolve(undefined), ms);
    Reflect.get(self, "scheduler")?.postTask(() => resolve(undefined), { delay: ms + 10 });
  });
}

/** Wait for the next frame, or a while if the tab draws none. A busy machine can be slow to draw. */
export function nextFrame() {
  asked.frames++;
  return Promise.race([new Promise((resolve) => requestAnimationFrame(resolve)), pause(document.hidden ? 100 : 500)]);
}

/**
 * `compute`, with each answer kept until the running script ends. That keeps a walk of the page linear.
 * @template Key, Value @param {(key: Key) => Value} compute @returns {(key: Key) => Value}
 */
export function remembered(compute) {
  const known = new Map();
  return (key) => {
    if (known.has(key)) return known.get(key);
    const value = compute(key);
    if (!known.size) Promise.resolve().then(() => known.clear());
    known.set(key, value);
    return value;
  };
}

// A form's fields can hide these too.
const [parentOf, firstOf, nextOf] = ["parentNode", "firstChild", "nextSibling"].map(
  (name) => /** @type {(this: Node) => Node | null} */ (Object.getOwnPropertyDescriptor(Node.prototype, name)?.get),
);

/** A form's field can be named "matches", and hide the method. @param {Element} element @param {string} css */
export function is(element, css) {
  return Element.prototype.matches.call(element, css);
}

/** @param {Element} element */
export function shadowOf(element) {
  // A form's fields stand in for its properties of the same name.
  const root = element.shadowRoot;
  return root && root instanceof ShadowRoot ? root : null;
}

/** The open shadow roots under `scope`, outer ones first. @type {(scope: ParentNode) => readonly ShadowRoot[]} */
export const shadowRoots = remembered((scope) => {
  const own = scope instanceof Element && shadowOf(scope);
  const roots = own ? [own] : [];
  for (let index = -1; index < roots.length; index++) {
    const elements = (index < 0 ? scope : roots[index]).querySelectorAll("*");
    for (let at = 0, count = elements.length; at < count; at++) {
      const root = shadowOf(elements[at]);
      if (root) roots.push(root);
    }
  }
  return roots;
});

export function allRoots() {
  return [document, ...shadowRoots(document)];
}

/** The parent in the tree as it is drawn, with slots filled. @param {Element | Text} node @returns {Element | null} */
export function drawnParent(node) {
  const parent = node.assignedSlot instanceof HTMLSlotElement ? node.assignedSlot : parentOf.call(node);
  if (parent instanceof ShadowRoot) return parent.host;
  return parent instanceof Element ? parent : null;
}

/** @param {Element} element @returns {Node[]} */
export function drawnChildren(element) {
  const name = element.localName;
  if (name === "details" && !element.hasAttribute("open")) return [...element.querySelectorAll(":scope > summary")];
  const children = name === "slot" && element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  if (children.length) return children;
  for (let child = firstOf.call(shadowOf(element) ?? element); child; child = nextOf.call(child)) children.push(child);
  return children;
}

/** Each node from `start` down, in the order of drawing. `visit` returns whether to go into an element. @param {Node} start @param {(node: Node) => unknown} visit */
export function walk(start, visit) {
  const stack = [start];
  for (let node; (node = stack.pop()); ) {
    if (!visit(node) || !(node instanceof Element)) continue;
    const children = drawnChildren(node);
    for (let index = children.length; index--; ) stack.push(children[index]);
  }
}

/** An element and all that it is drawn in, innermost first. @param {Element | null} element */
export function lineage(element) {
  const path = [];
  for (; element; element = drawnParent(element)) path.push(element);
  return path;
}

/** @param {Element} element */
export function rootOf(element) {
  return /** @type {Document | ShadowRoot} */ (Node.prototype.getRootNode.call(element));
}

const labelsIn = remembered((/** @type {ParentNode} */ root) => Map.groupBy(root.querySelectorAll("label"), (label) => label.control));

/** A field's own `labels` would walk the whole page again for each field. @param {Element} field */
export function labelsOf(field) {
  return labelsIn(rootOf(field)).get(/** @type {HTMLElement} */ (field)) ?? [];
}

export function focused() {
  let element = document.activeElement ?? document.documentElement;
  while (element.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
  return element;
}

/** At most `limit` whole characters. @param {string} text @param {number} limit */
export function cut(text, limit) {
  return text.length <= limit ? text : [...text.slice(0, 2 * limit)].slice(0, limit).join("");
}

/** A text as a style sheet has it drawn. @param {string} text @param {CSSStyleDeclaration} style */
export function transformed(text, { textTransform }) {
  if (textTransform === "capitalize") return text.replace(/(^|\s)\p{L}/gu, (start) => start.toUpperCase());
  return textTransform === "uppercase" ? text.toUpperCase() : textTransform === "lowercase" ? text.toLowerCase() : text;
}

/** @param {string | null | undefined} text */
export function oneLine(text) {
  if (!text || !/\s\s|[^\S ]|[\u200b\u00ad]/.test(text)) return text?.trim() ?? "";
  return text.replace(/[\u200b\u00ad]/g, "").replace(/\s+/g, " ").trim();
}
