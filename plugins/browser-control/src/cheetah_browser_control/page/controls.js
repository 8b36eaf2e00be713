// The elements that only a script or a style makes controls, and the references by which callers name elements.

import { drawnParent, is } from "./base.js";

const HANDS = ["pointer", "grab", "move"];

/** @type {Map<string, WeakRef<Element>>} */
const referenced = new Map();
/** @type {WeakMap<Element, string>} */
const references = new WeakMap();
let nextReference = 1;

/** The elements that a driver has named, by its own numbers. @type {Map<number, WeakRef<Element>>} */
const numbered = new Map();
/** Those that listen to a button of the pointer. @type {WeakSet<Element>} */
export let listening = new WeakSet();

/** The agent keeps count across documents. Returns the next number to be given. @param {number} atLeast */
export function countReferences(atLeast) {
  return (nextReference = Math.max(nextReference, atLeast));
}

/** @param {Element} element */
export function referenceTo(element) {
  let reference = references.get(element);
  if (!reference) {
    references.set(element, (reference = `@e${nextReference++}`));
    referenced.set(reference, new WeakRef(element));
  }
  return reference;
}

/** @param {string} reference */
export function dereference(reference) {
  const element = referenced.get(reference)?.deref();
  return element?.isConnected ? [element] : [];
}

/** No script can see another's listeners, so a driver tells. @param {number[]} numbers @param {Node[]} nodes */
export function numberNodes(numbers, ...nodes) {
  nodes.forEach((node, index) => node instanceof Element && numbered.set(numbers[index], new WeakRef(node)));
}

/** @param {number[]} numbers All that listen now. */
export function setListening(numbers) {
  const now = new Set(numbers);
  for (const number of numbered.keys()) if (!now.has(number)) numbered.delete(number);
  listening = new WeakSet([...numbered.values()].flatMap((each) => each.deref() ?? []));
}

/** Whether the pointer becomes a hand here. @param {Element} element */
export function invitesClicks(element, cursors = ["pointer"]) {
  const { cursor } = getComputedStyle(element);
  const parent = cursors.includes(cursor) && drawnParent(element);
  return parent !== false && !(parent && getComputedStyle(parent).cursor === cursor);
}

/** @param {Element} element */
export function isClickable(element) {
  if ((element instanceof HTMLLabelElement && element.control) || element === document.body) return false;
  return listening.has(element) || is(element, "[onclick], [tabindex='0'], [draggable=true]") || invitesClicks(element, HANDS);
}
