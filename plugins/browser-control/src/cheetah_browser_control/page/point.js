// Aiming at elements, and the made-up events that stand in where a driver has no real input.

import { Fault, find, findAll, isVisible, pause } from "./find.js";
import { beginTyping } from "./secret.js";

/** @typedef {{x: number, y: number}} Point */

const KEY_EDITS = new Map(Object.entries({ Backspace: "delete", Delete: "forwardDelete", Enter: "insertLineBreak" }));

/** The parent in the tree as it is drawn, with slots filled. @param {Element} element @returns {Element | null} */
function drawnParent(element) {
  const parent = element.assignedSlot ?? element.parentNode;
  if (parent instanceof ShadowRoot) return parent.host;
  return parent instanceof Element ? parent : null;
}

/** What would take a click meant for `element`, or null if it gets there. @param {Element} element @param {Point} point */
function obstacle(element, { x, y }) {
  const hit = /** @type {Document | ShadowRoot} */ (element.getRootNode()).elementFromPoint(x, y);
  if (!hit) return "is outside the viewport";
  for (let /** @type {Element | null} */ node = hit; node; node = drawnParent(node)) {
    if (node === element || (node instanceof HTMLLabelElement && node.control === element)) return null;
  }
  // Slotted text is hit as its host.
  if (hit.shadowRoot === element.getRootNode() && element.querySelector("slot")) return null;
  return `is covered by <${hit.localName}${hit.id ? ` id="${hit.id}"` : ""}>`;
}

/** The middle of the part of an element's first box that is on screen. @param {Element} element */
function middle(element) {
  const box = [...element.getClientRects()].find((each) => each.width && each.height) ?? new DOMRect();
  const centre = (/** @type {number} */ from, /** @type {number} */ to, /** @type {number} */ limit) =>
    to <= 0 || from >= limit ? -1 : (Math.max(from, 0) + Math.min(to, limit)) / 2;
  return { x: centre(box.left, box.right, innerWidth), y: centre(box.top, box.bottom, innerHeight) };
}

/** Where an element is at the next frame, or soon if the tab draws none. @param {Element} element */
async function nextPlace(element) {
  // A busy machine can be slow to draw, and two looks at one frame would miss any movement.
  const patience = document.visibilityState === "visible" ? 500 : 100;
  await Promise.race([new Promise((resolve) => requestAnimationFrame(resolve)), pause(patience)]);
  return JSON.stringify(element.getBoundingClientRect());
}

/** @param {string} selector @param {string} why */
function unready(selector, why) {
  return new Fault("element_not_interactable", `${JSON.stringify(selector)} ${why}`);
}

/** @param {Element} element @param {string[]} types @param {MouseEventInit} [more] */
function fire(element, types, more = {}) {
  const { x, y } = middle(element);
  for (const type of types) {
    const spreads = !type.endsWith("enter");
    const init = { bubbles: spreads, cancelable: spreads, composed: true, clientX: x, clientY: y, view: window, ...more };
    element.dispatchEvent(type.startsWith("pointer") ? new PointerEvent(type, init) : new MouseEvent(type, init));
  }
}

function focused() {
  let element = document.activeElement ?? document.documentElement;
  while (element.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
  return element;
}

export const pointing = {
  /** A point at which the element can be hit now. @param {{selector: string, enabled: boolean}} params */
  async aim({ selector, enabled }) {
    const element = find(selector);
    if (!isVisible(element)) throw unready(selector, "is not visible");
    if (enabled && element.matches(":disabled")) throw unready(selector, "is disabled");
    if (obstacle(element, middle(element))) {
      element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    }
    if ((await nextPlace(element)) !== (await nextPlace(element))) throw unready(selector, "keeps moving");
    const point = middle(element);
    const why = obstacle(element, point);
    if (why) throw unready(selector, why);
    return point;
  },

  /** A browser slows down a frame that is off screen. @param {{selector: string}} params */
  reveal({ selector }) {
    const [frame] = findAll(selector, true);
    if (frame && Object.values(middle(frame)).includes(-1)) {
      frame.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
    }
    return {};
  },

  /** Turn a point in a frame into one in this document. @param {{selector: string} & Point} params */
  lift({ selector, x, y }) {
    const frame = find(selector);
    const place = () => {
      const box = frame.getBoundingClientRect();
      const style = getComputedStyle(frame);
      return {
        x: box.left + ((frame.clientLeft + parseFloat(style.paddingLeft) + x) * box.width) / frame.offsetWidth,
        y: box.top + ((frame.clientTop + parseFloat(style.paddingTop) + y) * box.height) / frame.offsetHeight,
      };
    };
    if (!isVisible(frame)) throw unready(selector, "is not visible");
    const why = obstacle(frame, place());
    if (!why) return place();
    frame.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
    scrollBy({ top: place().y - innerHeight / 2, behavior: "instant" });
    throw unready(selector, why);
  },

  /** Fail unless the real pointer has reached the element. @param {{selector: string}} params */
  confirm_hover({ selector }) {
    // In quirks mode a bare :hover matches only links.
    if (!find(selector).matches(":hover:not(:root)")) throw unready(selector, "is not under the pointer");
    return {};
  },

  /** Whether a key would go to this document, and not to a frame in it or around it. @param {{secret: boolean}} params */
  holds_keys: ({ secret }) => ({
    holds: !focused().matches("iframe, frame") && (window === top || document.hasFocus()),
    secret: beginTyping(focused(), secret),
  }),

  /** @param {{selector: string}} params */
  imitate_hover({ selector }) {
    fire(find(selector), ["pointerover", "pointerenter", "mouseover", "mouseenter", "pointermove", "mousemove"]);
    return {};
  },

  /** @param {{selector: string}} params */
  imitate_click({ selector }) {
    const element = find(selector);
    fire(element, ["pointerdown", "mousedown"], { buttons: 1 });
    element.focus();
    fire(element, ["pointerup", "mouseup", "click"], { detail: 1 });
    return {};
  },

  /** @param {{key: string, code: string, modifiers: string[]}} params */
  imitate_key({ key, code, modifiers }) {
    const element = focused();
    const [altKey, ctrlKey, metaKey, shiftKey] = ["Alt", "Control", "Meta", "Shift"].map((name) => modifiers.includes(name));
    const init = { key, code, altKey, ctrlKey, metaKey, shiftKey, bubbles: true, cancelable: true, composed: true };
    const proceed = element.dispatchEvent(new KeyboardEvent("keydown", init));
    if (proceed && key === "Enter" && element instanceof HTMLInputElement) element.form?.requestSubmit();
    else if (proceed && !altKey && !ctrlKey && !metaKey && element.matches(":read-write")) {
      const edit = [...key].length === 1 ? "insertText" : KEY_EDITS.get(key);
      if (edit) document.execCommand(edit, false, key);
    }
    element.dispatchEvent(new KeyboardEvent("keyup", init));
    return {};
  },
};
