// Aiming at elements, and the made-up events that stand in where a driver has no real input.

import { findAll, pause } from "./find.js";
import { bringIntoView, freePoint, noteSurprises, obstacle, pathAt, pointsOn, rival, unready } from "./hit.js";
import { beginTyping } from "./secret.js";
import { boxesOf, findVisible, isDisabled, isVisible } from "./visible.js";

/** @typedef {{x: number, y: number}} Point */

const KEY_EDITS = new Map(Object.entries({ Backspace: "delete", Delete: "forwardDelete", Enter: "insertLineBreak" }));

/** The last aim, and what was there before the pointer came. @type {{element: Element, point: Point, path: Element[]} | null} */
let aimed = null;

/** Where an element is at the next frame, or soon if the tab draws none. @param {Element} element */
async function nextPlace(element) {
  // A busy machine can be slow to draw, and two looks at one frame would miss any movement.
  const patience = document.visibilityState === "visible" ? 500 : 100;
  await Promise.race([new Promise((resolve) => requestAnimationFrame(resolve)), pause(patience)]);
  return JSON.stringify(boxesOf(element)[0]);
}

/** @param {Element} element @param {string[]} types @param {MouseEventInit} [more] */
function fire(element, types, more = {}) {
  const [{ x, y }] = pointsOn(element);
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
    const element = findVisible(selector);
    if (!isVisible(element)) throw unready(selector, "is not visible");
    if (enabled && isDisabled(element)) throw unready(selector, "is disabled");
    bringIntoView(element);
    if ((await nextPlace(element)) !== (await nextPlace(element))) throw unready(selector, "keeps moving");
    const point = freePoint(element, selector, enabled);
    aimed = { element, point, path: pathAt(point) };
    return point;
  },

  /** Fail unless a click would still reach the element, now that the pointer is on it. @param {{selector: string}} params */
  async confirm_aim({ selector }) {
    await pause(0); // A framework draws what a hover reveals in a task of its own.
    if (!aimed?.element.isConnected) throw unready(selector, "was replaced");
    const { element, point, path } = aimed;
    const why = noteSurprises(element, point, path) ?? obstacle(element, point) ?? rival(element, point);
    if (why) throw unready(selector, `${why} once the pointer is on it`);
    if (isDisabled(element)) throw unready(selector, "is disabled");
    return {};
  },

  /** A browser slows down a frame that is off screen. @param {{selector: string}} params */
  reveal({ selector }) {
    const frame = findAll(selector).find(isVisible);
    if (frame && pointsOn(frame)[0].x < 0) {
      frame.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
    }
    return {};
  },

  /** Turn a point in a frame into one in this document. @param {{selector: string} & Point} params */
  lift({ selector, x, y }) {
    const frame = findVisible(selector);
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
    if (!findVisible(selector).matches(":hover:not(:root)")) throw unready(selector, "is not under the pointer");
    return {};
  },

  /** Whether a key would go to this document, and not to a frame in it or around it. @param {{secret: boolean}} params */
  holds_keys: ({ secret }) => ({
    holds: !focused().matches("iframe, frame") && (window === top || document.hasFocus()),
    secret: beginTyping(focused(), secret),
  }),

  /** @param {{selector: string}} params */
  imitate_hover({ selector }) {
    fire(findVisible(selector), ["pointerover", "pointerenter", "mouseover", "mouseenter", "pointermove", "mousemove"]);
    return {};
  },

  /** @param {{selector: string}} params */
  imitate_click({ selector }) {
    const element = findVisible(selector);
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
