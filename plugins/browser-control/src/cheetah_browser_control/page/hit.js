// Where on an element a pointer would reach it, and nothing else.

import { Fault } from "./find.js";
import { boxesOf, drawnParent, faceOf, is } from "./visible.js";

/** @typedef {{x: number, y: number}} Point */

const CONTROLS = `a[href], button, input, label, select, summary, textarea, [onclick],
  [role=button], [role=checkbox], [role=link], [role=menuitem], [role=switch]`;
const FRACTIONS = [0.5, 0.25, 0.75, 0.1, 0.9, 0.02, 0.98];

/** What came up under the pointer as it arrived, for the element that it was aimed at. @type {WeakMap<Element, WeakSet<Element>>} */
const surprises = new WeakMap();

/** @param {string} selector @param {string} why */
export function unready(selector, why) {
  return new Fault("element_not_interactable", `${JSON.stringify(selector)} ${why}`);
}

/** Whether the pointer becomes a hand here. @param {Element} element */
export function invitesClicks(element) {
  const parent = drawnParent(element);
  return getComputedStyle(element).cursor === "pointer" && !(parent && getComputedStyle(parent).cursor === "pointer");
}

/** The innermost element at a point, and all that it is drawn in. @param {Point} point */
export function pathAt({ x, y }) {
  let hit = document.elementFromPoint(x, y);
  for (let inner; hit?.shadowRoot instanceof ShadowRoot && (inner = hit.shadowRoot.elementFromPoint(x, y)) && inner.getRootNode() === hit.shadowRoot; ) {
    hit = inner;
  }
  const path = [];
  for (; hit; hit = drawnParent(hit)) path.push(hit);
  return path;
}

/** @param {Element} element */
function cover(element) {
  return `is covered by <${element.localName}${element.id ? ` id="${element.id}"` : ""}>`;
}

/** What would take a click meant for `element`, or null if it gets there. @param {Element} element @param {Point} point */
export function obstacle(element, point) {
  const path = pathAt(point);
  if (!path.length) return "is outside the viewport";
  if (path.some((node) => node === element || (node instanceof HTMLLabelElement && node.control === element))) return null;
  // Slotted text is hit as its host.
  if (path[0].shadowRoot === element.getRootNode() && element.querySelector("slot")) return null;
  return cover(path[0]);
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

/** Scroll to an element, unless its middle can be reached already. @param {Element} element */
export function bringIntoView(element) {
  if (!obstacle(element, pointsOn(element)[0])) return;
  const face = faceOf(element) ?? element;
  (face instanceof Text ? face.parentElement : face)?.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
}

/** Fails, saying what is in the way, if there is none. @param {Element} element @param {string} selector @param {boolean} toClick */
export function freePoint(element, selector, toClick) {
  const points = pointsOn(element);
  const blocked = (/** @type {Point} */ point) => obstacle(element, point) ?? (toClick ? rival(element, point) : null);
  const plain = (/** @type {Point} */ point) => !partsAt(element, point).some((part) => surprises.get(element)?.has(part));
  const point = points.find((each) => !blocked(each) && plain(each)) ?? points.find((each) => !blocked(each));
  if (!point) throw unready(selector, blocked(points[0]) ?? "is covered");
  return point;
}
