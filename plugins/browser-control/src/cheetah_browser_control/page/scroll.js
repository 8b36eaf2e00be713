// Scrolling what a person's wheel would: the page, or the pane that holds its content.

import { drawnParent, lineage, shadowRoots } from "./base.js";
import { findVisible, tally } from "./find.js";
import { obstacle, pointsOn, scrollToShow, unready } from "./hit.js";
import { boxesOf, isViewport, isVisible } from "./visible.js";

/** @typedef {("X" | "Y")[]} Axes */

// A page that is laid out in panes can still overflow by its margins.
const SLACK_PX = 100;

/** @type {ReturnType<typeof placesAround>} */
let beforePicture = [];

function pageScroller() {
  return document.scrollingElement ?? document.documentElement;
}

/** @param {Element} element */
function placesAround(element) {
  return lineage(element).map((pane) => ({ pane, left: pane.scrollLeft, top: pane.scrollTop }));
}

/** @param {string} selector */
function findShown(selector) {
  const element = findVisible(selector);
  if (!isVisible(element)) throw unready(selector, "is not visible");
  return element;
}

/** @param {Element} element @param {Axes} axes */
function travel(element, axes) {
  const room = { X: element.scrollWidth - element.clientWidth, Y: element.scrollHeight - element.clientHeight };
  return Math.max(...axes.map((axis) => room[axis]));
}

/** @param {Element} element @param {Axes} axes */
export function scrolls(element, axes, overflows = ["auto", "scroll"]) {
  const free = (/** @type {"X" | "Y"} */ axis) => overflows.includes(getComputedStyle(element)[`overflow${axis}`]);
  return !isViewport(element) && axes.some((axis) => travel(element, [axis]) > 0 && free(axis));
}

/** @param {Element} element */
function areaOnScreen(element) {
  const { left, top, right, bottom } = element.getBoundingClientRect();
  return Math.max(0, Math.min(right, innerWidth) - Math.max(left, 0)) * Math.max(0, Math.min(bottom, innerHeight) - Math.max(top, 0));
}

/** The largest one that nothing covers. @param {ParentNode} scope @param {Axes} axes */
function paneIn(scope, axes) {
  return [scope, ...shadowRoots(scope)]
    .flatMap((root) => [...root.querySelectorAll("*")].filter((element) => scrolls(element, axes)))
    .sort((one, other) => areaOnScreen(other) - areaOnScreen(one))
    .find((pane) => isVisible(pane) && pointsOn(pane).some((point) => !obstacle(pane, point)));
}

/** @param {Axes} axes */
function mainScroller(axes) {
  const page = pageScroller();
  const locked = [document.documentElement, document.body].some(
    (root) => root && isViewport(root) && axes.every((axis) => getComputedStyle(root)[`overflow${axis}`] === "hidden"),
  );
  const room = locked ? 0 : travel(page, axes);
  const pane = room > SLACK_PX ? null : paneIn(document, axes);
  return pane && (room <= 0 || areaOnScreen(pane) > (innerWidth * innerHeight) / 3) ? pane : page;
}

/** The element itself, else a pane in it, else the one that it is in. @param {string} selector @param {Axes} axes */
function scrollerAt(selector, axes) {
  const element = findVisible(selector);
  if (isViewport(element)) return mainScroller(axes);
  if (!isVisible(element)) throw unready(selector, "is not visible");
  if (scrolls(element, axes, ["auto", "scroll", "hidden"])) return element;
  /** @type {Element | null} */
  let pane = paneIn(element, axes) ?? element;
  while (pane && !scrolls(pane, axes)) pane = drawnParent(pane);
  return pane ?? element;
}

export const scrolling = {
  /** @param {{selector: string | null, x: number | null, y: number | null, absolute: boolean}} params */
  scroll({ selector, x, y, absolute }) {
    /** @type {Axes} */
    const axes = x && y ? ["X", "Y"] : x || (x === 0 && y === null) ? ["X"] : ["Y"];
    const pane = selector ? scrollerAt(selector, axes) : mainScroller(axes);
    const before = [pane.scrollLeft, pane.scrollTop];
    pane[absolute ? "scrollTo" : "scrollBy"]({ left: x ?? undefined, top: y ?? undefined, behavior: "instant" });
    const moved = pane.scrollLeft !== before[0] || pane.scrollTop !== before[1];
    return { x: pane.scrollLeft, y: pane.scrollTop, ...(moved ? {} : { moved }), ...(selector && tally()) };
  },

  /** @param {{selector: string}} params */
  scroll_into_view({ selector }) {
    const element = findShown(selector);
    const undo = placesAround(element);
    scrollToShow(element, "center");
    const moved = undo.some(({ pane, left, top }) => pane.scrollLeft !== left || pane.scrollTop !== top);
    const pane = lineage(element).slice(1).find((each) => scrolls(each, ["X", "Y"])) ?? pageScroller();
    return { x: pane.scrollLeft, y: pane.scrollTop, ...(moved ? {} : { moved }), ...tally() };
  },

  /** The part of the document that a picture is to show. @param {{selector: string | null}} params */
  begin_picture({ selector }) {
    const { scrollWidth, scrollHeight } = pageScroller();
    let box = new DOMRect(-scrollX, -scrollY, scrollWidth, scrollHeight);
    if (selector) {
      const element = findShown(selector);
      beforePicture = placesAround(element);
      scrollToShow(element, "nearest");
      box = element.getBoundingClientRect();
      if (!box.width || !box.height) [box] = boxesOf(element);
    }
    const [left, top, right, bottom] = [Math.floor(box.left), Math.floor(box.top), Math.ceil(box.right), Math.ceil(box.bottom)];
    const on_screen = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
    return { x: left + scrollX, y: top + scrollY, width: right - left, height: bottom - top, on_screen };
  },

  /** Evidence leaves the page as it was. */
  end_picture() {
    for (const { pane, left, top } of beforePicture.splice(0)) pane.scrollTo({ left, top, behavior: "instant" });
    return { url: location.href };
  },
};
