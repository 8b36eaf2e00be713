// The one definition of visible: drawn, not transparent, and on screen or within reach of scrolling.

import { drawnChildren, drawnParent, is, labelsOf } from "./base.js";

/** @typedef {{left: number, top: number, right: number, bottom: number}} Area */
/** Where an element's content can be seen, by how that is positioned. @typedef {{flow: Area, absolute: Area, fixed: Area}} Reach */

const NOWHERE = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };

/** It lasts until the running script ends, and keeps a walk of the page linear. @type {Map<Element | null, Reach>} */
const reaches = new Map();

/** A single pixel is how text is kept for screen readers alone. @param {DOMRect} box @param {Area} area */
function showsIn(box, area) {
  const sized = box.width > 0 && box.height > 0 && Math.max(box.width, box.height) > 1;
  return sized && box.right > area.left && box.left < area.right && box.bottom > area.top && box.top < area.bottom;
}

/** @returns {Reach} */
function pageReach() {
  const root = document.scrollingElement ?? document.documentElement;
  const sideways = Math.max(0, root.scrollWidth - root.clientWidth);
  const flow = { left: -sideways, top: -scrollY, right: innerWidth + sideways, bottom: Infinity };
  return { flow, absolute: flow, fixed: { left: 0, top: 0, right: innerWidth, bottom: innerHeight } };
}

/** @param {Element} element @param {CSSStyleDeclaration} style @param {Reach} outer */
function areaFor(element, { position }, outer) {
  if (position !== "fixed" && position !== "absolute") return outer.flow;
  return (is(element, ":modal, :popover-open") ? pageReach() : outer)[position];
}

/** The overflow of the root, or else of the body, is the viewport's. @param {Element} element */
export function isViewport(element) {
  const root = document.documentElement;
  return element === root || (element === document.body && getComputedStyle(root).overflow === "visible");
}

/** @param {Element} element @param {Reach} outer @returns {Reach} */
function narrow(element, outer) {
  const style = getComputedStyle(element);
  if (style.display === "contents") return outer;
  let flow = areaFor(element, style, outer);
  if (style.overflow !== "visible" && style.display !== "inline" && !isViewport(element)) {
    const box = element.getBoundingClientRect();
    // Scrolling can begin at either end, so its range counts both ways.
    const x = style.overflowX === "visible" ? Infinity : element.scrollWidth - element.clientWidth || 0;
    const y = style.overflowY === "visible" ? Infinity : element.scrollHeight - element.clientHeight || 0;
    const open = showsIn(box, flow) || (box.width > 0 && y === Infinity);
    flow = open ? { left: box.left - x, top: box.top - y, right: box.right + x, bottom: box.bottom + y } : NOWHERE;
  }
  const holdsAll = style.transform !== "none";
  return { flow, absolute: holdsAll || style.position !== "static" ? flow : outer.absolute, fixed: holdsAll ? flow : outer.fixed };
}

/** @param {Element | null} element */
function reachIn(element) {
  if (!reaches.size) {
    reaches.set(null, pageReach());
    Promise.resolve().then(() => reaches.clear());
  }
  const unknown = [];
  for (; element && !reaches.has(element); element = drawnParent(element)) unknown.push(element);
  let reach = /** @type {Reach} */ (reaches.get(element));
  for (const each of unknown.reverse()) reaches.set(each, (reach = narrow(each, reach)));
  return reach;
}

/** @param {Element | null} element */
function isOpaque(element) {
  while (element && getComputedStyle(element).display === "contents") element = drawnParent(element);
  return element?.checkVisibility({ opacityProperty: true }) ?? false;
}

/** @param {Text} text */
export function rangeOf(text) {
  textRange.selectNodeContents(text);
  return textRange;
}

// One for all: a document updates every range that it ever made, until they are collected.
const textRange = new Range();

/** Whether a node's own box shows. @param {Element | Text} node */
export function isDrawn(node) {
  const parent = drawnParent(node);
  if (node instanceof Text) {
    if (!parent || getComputedStyle(parent).visibility !== "visible" || !isOpaque(parent)) return false;
    return showsIn(rangeOf(node).getBoundingClientRect(), reachIn(parent).flow);
  }
  // A transparent native control lies over a picture of itself, and takes the input.
  if (!node.checkVisibility({ visibilityProperty: true }) || !isOpaque(is(node, "input, select") ? parent : node)) return false;
  return showsIn(node.getBoundingClientRect(), areaFor(node, getComputedStyle(node), reachIn(parent)));
}

/** What a person sees of an element: its box, else its content, else the label that works it. @param {Element} element */
export function faceOf(element) {
  if (isDrawn(element)) return element;
  /** @type {Node[]} */
  const stack = is(element, "input:is([type=checkbox], [type=radio], [type=file])") ? [...labelsOf(element), element] : [element];
  for (let node; (node = stack.pop()); ) {
    if (!(node instanceof Element || node instanceof Text)) continue;
    if (isDrawn(node)) return node;
    if (node instanceof Text) continue;
    const { display, visibility } = getComputedStyle(node);
    if (display !== "none" && visibility === "visible") for (const child of drawnChildren(node).reverse()) stack.push(child);
  }
  return null;
}

/** The boxes of that face. @param {Element} element */
export function boxesOf(element) {
  const face = faceOf(element) ?? element;
  return [...(face instanceof Text ? rangeOf(face) : face).getClientRects()].filter((box) => box.width && box.height);
}

/** @param {Element} element */
export function isVisible(element) {
  return faceOf(element) !== null;
}

/** @param {Element} element */
export function isDisabled(element) {
  if (is(element, ":disabled") || (element instanceof HTMLLabelElement && element.control?.matches(":disabled"))) return true;
  for (let /** @type {Element | null} */ node = element; node; node = drawnParent(node)) {
    if (is(node, "[aria-disabled=true i], button:disabled")) return true;
    if (is(node, "[aria-disabled=false i]")) break;
  }
  return false;
}
