// Where on an element a pointer would reach it, and nothing else.

import { Fault, drawnParent, is, lineage, oneLine, shadowOf } from "./base.js";
import { invitesClicks } from "./controls.js";
import { nameOf } from "./names.js";
import { roleOf } from "./roles.js";
import { boxesOf, faceOf } from "./visible.js";

/** @typedef {{x: number, y: number}} Point */

const CONTROLS = `a[href], button, input, label, select, summary, textarea, [onclick],
  [role=button], [role=checkbox], [role=link], [role=menuitem], [role=switch]`;
const FRACTIONS = [0.5, 0.25, 0.75, 0.1, 0.9, 0.02, 0.98];
// A longer text is left out and not cut, since the agent would not know part of a secret.
const MAX_COVER_CHARS = 80;

/** What came up under the pointer as it arrived, for the element that it was aimed at. @type {WeakMap<Element, WeakSet<Element>>} */
const surprises = new WeakMap();

/** @param {string} selector @param {string} why */
export function unready(selector, why) {
  return new Fault("element_not_interactable", `${JSON.stringify(selector)} ${why}`);
}

/** The innermost element at a point, and all that it is drawn in. @param {Point} point */
export function pathAt({ x, y }) {
  let hit = document.elementFromPoint(x, y);
  for (let root, inner; hit && (root = shadowOf(hit)) && (inner = root.elementFromPoint(x, y)) && inner.getRootNode() === root; ) hit = inner;
  return lineage(hit);
}

/** @param {Element} element */
function cover(element) {
  const short = (/** @type {string} */ text) => (text && text.length <= MAX_COVER_CHARS ? JSON.stringify(text) : "");
  const key = ["id", "class"].find((name) => short(element.getAttribute(name) ?? ""));
  const tag = `<${element.localName}${key ? ` ${key}=${short(element.getAttribute(key) ?? "")}` : ""}>`;
  const dialog = lineage(element).find((each) => roleOf(each).endsWith("dialog"));
  const said = element.getElementsByTagName("*").length < 50 ? short(nameOf(element, true)) : "";
  return oneLine(`is covered by ${tag} ${said} ${dialog && dialog !== element ? `in a dialog ${short(nameOf(dialog))}` : ""}`);
}

/** Whether a pointer at `path` works `element`, which it does not touch. @param {Element[]} path @param {Element} element */
function standsFor(path, element) {
  const [hit] = path;
  // A link or another control in a label keeps the click for itself.
  const label = path.findIndex((node) => node instanceof HTMLLabelElement && node.control === element);
  if (label >= 0) return !path.slice(0, label).some((node) => is(node, "a[href], button, input, select, summary, textarea"));
  // Slotted text is hit as its host.
  if (hit.shadowRoot === element.getRootNode() && element.querySelector("slot")) return true;
  // A label floats over its field, and a native input is clipped away inside the picture of itself.
  const around = lineage(element);
  if (around.some((node) => node instanceof HTMLLabelElement && node.control === hit)) return true;
  if (is(element, "input")) return hit === drawnParent(element) && getComputedStyle(element).pointerEvents !== "none";
  // A control's own text or icon may let the pointer through to it.
  const inner = around.slice(0, Math.max(0, around.indexOf(hit)));
  return inner.length > 0 && !inner.some((node) => is(node, CONTROLS)) && (is(hit, CONTROLS) || getComputedStyle(hit).cursor === "pointer");
}

/** What would take a click meant for `element`, or null if it gets there. @param {Element} element @param {Point} point */
export function obstacle(element, point) {
  const path = pathAt(point);
  if (!path.length) return "is outside the viewport";
  return path.includes(element) || standsFor(path, element) ? null : cover(path[0]);
}

/** Real input would go on into a frame, whose origin policy has not seen. @param {Point} point */
export function frameAt(point) {
  const [hit] = pathAt(point);
  return hit && is(hit, "iframe, frame, embed, object, fencedframe") ? "has a frame at that point; name the frame as `frame`" : null;
}

/** The parts of an element that are at a point. @param {Element} element @param {Point} point */
function partsAt(element, point) {
  const path = pathAt(point);
  return path.slice(0, Math.max(0, path.indexOf(element)));
}

/** A control inside `element` that would take its click, as a row's Delete button does. @param {Element} element @param {Point} point */
export function rival(element, point) {
  const words = (/** @type {Element} */ node) => (node instanceof HTMLElement ? node.innerText : (node.textContent ?? "")).trim();
  const found = partsAt(element, point).find((part) => {
    if (!is(part, CONTROLS) && !invitesClicks(part)) return false;
    if (surprises.get(element)?.has(part)) return true;
    // A wrapper, a label and a component stand for the control that they hold.
    const own = element instanceof HTMLLabelElement && element.control === part;
    return !own && element.contains(part) && words(part) !== words(element);
  });
  return found ? cover(found) : null;
}

/** Note what the pointer's arrival has brought up. @param {Element} element @param {Point} point @param {Element[]} before */
export function noteSurprises(element, point, before) {
  const known = surprises.get(element) ?? new WeakSet();
  const fresh = partsAt(element, point).filter((part) => !before.includes(part) && !known.has(part));
  for (const part of fresh) known.add(part);
  surprises.set(element, known);
  return fresh.length ? cover(fresh[0]) : null;
}

/** Points on the part of an element that is on screen, its middle first. @param {Element} element */
export function pointsOn(element) {
  const points = boxesOf(element).slice(0, 3).flatMap((box) => {
    const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
    const [width, height] = [Math.min(box.right, innerWidth) - left, Math.min(box.bottom, innerHeight) - top];
    if (width <= 0 || height <= 0) return [];
    // The browser rounds a point, so one at the very edge could fall outside.
    const along = (/** @type {number} */ size) => FRACTIONS.map((part) => size * part).filter((at, index) => !index || Math.min(at, size - at) >= 2);
    return along(height).flatMap((down) => along(width).map((across) => ({ x: left + across, y: top + down })));
  });
  return points.length ? points : [{ x: -1, y: -1 }];
}

/** The point at an offset from an element's top left corner, and whether that is on it. @param {Element} element @param {Point} offset */
export function pointAt(element, { x, y }) {
  const own = element.getBoundingClientRect();
  const box = own.width && own.height ? own : (boxesOf(element)[0] ?? own);
  return { x: box.left + x, y: box.top + y, inside: x >= 0 && y >= 0 && x < box.width && y < box.height };
}

/** @param {Element} element @param {ScrollLogicalPosition} where */
export function scrollToShow(element, where) {
  const face = faceOf(element) ?? element;
  (face instanceof Text ? face.parentElement : face)?.scrollIntoView({ block: where, inline: where, behavior: "instant" });
}

/** Scroll to an element, unless its middle or `offset` can be reached already. Returns whether it had to. @param {Element} element @param {Point | null} [offset] */
export function bringIntoView(element, offset) {
  const hidden = () => obstacle(element, offset ? pointAt(element, offset) : pointsOn(element)[0]);
  // A list box scrolls itself into view as it is pressed, and the second click of two would land elsewhere.
  const list = element instanceof HTMLOptionElement && element.closest("select");
  if (list) list.scrollIntoView({ block: "nearest", behavior: "instant" });
  if (!hidden()) return Boolean(list);
  scrollToShow(element, "center");
  // An element can be larger than the panes that show it.
  for (const pane of offset ? lineage(drawnParent(element)) : []) {
    if (!offset || !hidden()) break;
    const box = pane === document.scrollingElement ? new DOMRect(0, 0, innerWidth, innerHeight) : pane.getBoundingClientRect();
    const { x, y } = pointAt(element, offset);
    if (/auto|scroll/.test(getComputedStyle(pane).overflow) || pane === document.scrollingElement) {
      pane.scrollBy({ left: x - box.left - box.width / 2, top: y - box.top - box.height / 2, behavior: "instant" });
    }
  }
  return true;
}

/**
 * Fails, saying what is in the way, if there is none.
 * @param {Element} element @param {string} selector @param {(point: Point) => string | null} [spoilt] What else rules a point out.
 */
export function freePoint(element, selector, spoilt = () => null) {
  const points = pointsOn(element);
  const blocked = (/** @type {Point} */ point) => obstacle(element, point) ?? spoilt(point);
  const plain = (/** @type {Point} */ point) => !surprises.has(element) || !partsAt(element, point).some((part) => surprises.get(element)?.has(part));
  const point = points.find((each) => !blocked(each) && plain(each)) ?? points.find((each) => !blocked(each));
  if (!point) throw unready(selector, blocked(points[0]) ?? "is covered");
  return point;
}
