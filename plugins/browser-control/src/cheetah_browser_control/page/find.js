// Finding elements, through open shadow roots. No walk here recurses, since pages can be very deep.

/** A failure with a stable code, which becomes the command's error. */
export class Fault extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** The elements that snapshots have named. @type {Map<string, WeakRef<Element>>} */
export const references = new Map();

/** Wait, also in a sandboxed document, where timers never fire. @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => {
    setTimeout(resolve, ms);
    Reflect.get(self, "scheduler")?.postTask(() => resolve(undefined), { delay: ms + 10 });
  });
}

/** The open shadow roots under `scope`, outer ones first. @param {ParentNode} scope */
export function shadowRoots(scope) {
  const roots = scope instanceof Element && scope.shadowRoot instanceof ShadowRoot ? [scope.shadowRoot] : [];
  for (let index = -1; index < roots.length; index++) {
    for (const element of (index < 0 ? scope : roots[index]).querySelectorAll("*")) {
      // A form's fields stand in for its properties of the same name.
      if (element.shadowRoot instanceof ShadowRoot) roots.push(element.shadowRoot);
    }
  }
  return roots;
}

/** @param {ParentNode} scope @param {string} css @param {boolean} firstOnly @returns {Element[]} */
function search(scope, css, firstOnly) {
  if (/^@e\d+$/.test(css)) {
    const element = references.get(css)?.deref();
    return element?.isConnected ? [element] : [];
  }
  const first = firstOnly && scope.querySelector(css);
  return first ? [first] : [scope, ...shadowRoots(scope)].flatMap((root) => [...root.querySelectorAll(css)]);
}

/** Split at each `>>>` outside quotes. @param {string} selector */
function steps(selector) {
  const parts = [""];
  for (const [token] of selector.matchAll(/\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|>>>|./gs)) {
    if (token === ">>>") parts.push("");
    else parts[parts.length - 1] += token;
  }
  return parts.map((part) => part.trim());
}

/** Matches in the document, then in each shadow root. @param {string} selector */
export function findAll(selector, firstOnly = false) {
  const parts = steps(selector);
  try {
    for (const css of parts) search(document.createDocumentFragment(), css, true);
  } catch {
    throw new Fault("invalid_selector", `${JSON.stringify(selector)} is not a valid CSS selector`);
  }
  let found = search(document, parts[0], firstOnly && parts.length === 1);
  for (const css of parts.slice(1)) found = [...new Set(found.flatMap((host) => search(host, css, false)))];
  return found;
}

/** @param {string} selector */
export function find(selector) {
  const [element] = findAll(selector, true);
  if (!element) throw new Fault("element_not_found", `no element matches ${JSON.stringify(selector)}`);
  return /** @type {HTMLElement} */ (element);
}

/** By root, each field's labels. It lasts until the running script ends. @type {Map<Node, Map<Element | null, HTMLLabelElement[]>>} */
const labelled = new Map();

/** A field's own `labels` would walk the whole page again for each field. @param {Element} field */
export function labelsOf(field) {
  const root = /** @type {ParentNode} */ (Node.prototype.getRootNode.call(field));
  if (!labelled.has(root)) {
    const byField = new Map();
    for (const label of root.querySelectorAll("label")) byField.set(label.control, [...(byField.get(label.control) ?? []), label]);
    labelled.set(root, byField);
    Promise.resolve().then(() => labelled.clear());
  }
  return labelled.get(root)?.get(field) ?? [];
}

/** At most `limit` whole characters. @param {string} text @param {number} limit */
export function cut(text, limit) {
  return text.length <= limit ? text : [...text.slice(0, 2 * limit)].slice(0, limit).join("");
}
