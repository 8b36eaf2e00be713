// Aiming at elements, and what became of the input that followed.

import { Fault, focused, is, later, lineage, nextFrame, oneLine, pause, remembered, rootOf } from "./base.js";
import { beginKey, holdsKeys } from "./edit.js";
import { controlOf, drawnIn, findAll, findVisible, tally } from "./find.js";
import { bringIntoView, frameAt, freePoint, noteSurprises, obstacle, pathAt, pointAt, pointsOn, rival, unready } from "./hit.js";
import { checkedOf, isCheckable, roleOf } from "./roles.js";
import { keepTyping, typedInSecret } from "./secret.js";
import { boxesOf, isDisabled, isVisible } from "./visible.js";
import { finishWatching, watchInput } from "./watch.js";

/** @typedef {{x: number, y: number}} Point */

const PRESS_EVENTS = ["pointerdown", "mousedown", "pointerup", "mouseup", "click", "auxclick", "dblclick", "contextmenu"];
// If the agent goes away after aiming, a person gets the page back this soon.
const GUARD_MS = 2000;
const YOUNG_MS = 50;

/** The last aim, and what was there before the pointer came. @type {{element: Element, point: Point, path: Element[], exact: boolean, still: Promise<boolean>} | null} */
export let aimed = null;
/** What the page has been seen to do with the gesture in hand. @type {{missed?: string | null, strayed?: boolean, lifted?: DragEvent, dropped?: boolean, place?: string}} */
let gesture = {};
let guarding = new AbortController();
let following = new AbortController();
/** The box that `set_checked` works. @type {{box: Element, findAgain: () => Element[]} | null} */
let ticked = null;
/** Those that moved as the pointer came, and so are not aimed at early again. @type {WeakSet<Element>} */
const restless = new WeakSet();

/** Those that are running in the roots that an element is drawn in. @param {Element} element */
function animationsNear(element) {
  return [...new Set(lineage(element).map(rootOf))].flatMap((root) => root.getAnimations()).filter((each) => each.playState === "running");
}

/** Whether an element stays where it is over the next frame. @param {Element} element @param {Animation[]} running */
async function isStill(element, running) {
  const place = () => JSON.stringify(boxesOf(element)[0]);
  const around = lineage(element);
  // An animation that has only just begun shows no movement yet, and two looks at one frame would miss any.
  const isYoung = (/** @type {Animation} */ { effect, currentTime }) =>
    Number(currentTime) < YOUNG_MS && effect instanceof KeyframeEffect && around.includes(/** @type {Element} */ (effect.target)) && !effect.pseudoElement &&
    effect.getKeyframes().some((frame) => Object.keys(frame).some((key) => /^(transform|translate|scale|rotate|top|left|right|bottom|margin)|width$|height$/i.test(key)));
  for (let frames = running.some(isYoung) ? 2 : running.length ? 1 : 0; frames--; ) await nextFrame();
  const before = place();
  await nextFrame();
  return before === place();
}

/** The page can change between the last look and the press. One that would then miss is kept from the page. @param {Element} element @param {Point} point */
function guardPress(element, point) {
  const controller = (guarding = new AbortController());
  const place = () => JSON.stringify(boxesOf(element)[0]);
  const first = place();
  const judge = (/** @type {Event} */ event) => {
    if (!event.isTrusted) return;
    if (gesture.missed === undefined) gesture.missed = obstacle(element, point);
    // The first click of two may redraw the element or cover it, but if it moves it away the second is for something else.
    else if (event.type === "pointerdown" && isVisible(element) && place() !== first && obstacle(element, point)) gesture.strayed = true;
    if (!gesture.missed && !gesture.strayed) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  for (const type of PRESS_EVENTS) addEventListener(type, judge, { capture: true, signal: controller.signal });
  later(() => controller.abort(), GUARD_MS);
}

/** @param {Element} element */
function placeInTree(element) {
  return lineage(element).map((each) => [...(each.parentNode?.children ?? [])].indexOf(each)).join();
}

/** @param {string} selector */
function findBox(selector) {
  const box = controlOf(findVisible(selector), isCheckable);
  if (!box) throw new Fault("element_not_editable", `${JSON.stringify(selector)} is not a checkbox, a radio button or a switch`);
  return box;
}

const wordsIn = remembered((/** @type {Element} */ element) => oneLine(element.textContent));

/** How to find a box once the page has drawn it anew: by its attributes, or else by its row's text too. @param {Element} box */
function tracker(box) {
  const attributes = (/** @type {Element} */ each) => JSON.stringify(["id", "name", "value", "aria-label", "data-testid"].map((key) => each.getAttribute(key)));
  const inRow = (/** @type {Element} */ each) => attributes(each) + wordsIn(lineage(each).find(wordsIn) ?? each);
  for (const describe of [attributes, inRow]) {
    const known = describe(box);
    const find = () => drawnIn(document, CSS.escape(box.localName)).filter((each) => describe(each) === known && isCheckable(each));
    if (find().length === 1) return find;
  }
  return () => [];
}

/** @param {Element} element @param {string} selector @param {Point | null | undefined} position @param {boolean} enabled */
function choosePoint(element, selector, position, enabled) {
  if (!position) return freePoint(element, selector, (point) => frameAt(point) ?? (enabled ? rival(element, point) : null));
  const { x, y } = pointAt(element, position);
  const why = obstacle(element, { x, y }) ?? frameAt({ x, y });
  if (why) throw unready(selector, why);
  return { x, y };
}

export const pointing = {
  /**
   * A point at which the element can be hit now. `early` gives it at once if nothing is known to move, and leaves it to
   * `confirm_aim` to say that the element was still: the pointer's arrival takes a frame too, and so it is the same one.
   * @param {{selector: string, enabled: boolean, position?: Point | null, box?: boolean, early?: boolean}} params
   */
  async aim({ selector, enabled, position, box, early }) {
    const element = box ? findBox(selector) : findVisible(selector);
    const counted = tally();
    if (!isVisible(element)) throw unready(selector, "is not visible");
    if (enabled && isDisabled(element)) throw unready(selector, "is disabled");
    if (position && !pointAt(element, position).inside) {
      const { width, height } = element.getBoundingClientRect();
      throw unready(selector, `is ${Math.round(width)} by ${Math.round(height)} pixels, so the position is outside it`);
    }
    const scrolled = bringIntoView(element, position);
    const running = animationsNear(element);
    const still = isStill(element, running);
    if ((!early || scrolled || running.length || restless.has(element)) && !(await still)) throw unready(selector, "keeps moving");
    const point = choosePoint(element, selector, position, enabled);
    aimed = { element, point, path: pathAt(point), exact: Boolean(position), still };
    gesture = {};
    watchInput(box ? () => ({}) : undefined);
    return { ...point, scrolled, ...counted };
  },

  /**
   * Fail unless a press would still reach the element, now that the pointer is on it. `moved` says that an early aim
   * does not count, though it may have been the pointer that moved the element.
   * @param {{selector: string}} params
   */
  async confirm_aim({ selector }) {
    if (aimed && !(await aimed.still) && aimed.element.isConnected) {
      restless.add(aimed.element);
      return { moved: true };
    }
    await pause(0); // A framework draws what a hover reveals in a task of its own.
    if (!aimed?.element.isConnected) throw unready(selector, "was replaced");
    const { element, point, path, exact } = aimed;
    const inner = exact ? null : (noteSurprises(element, point, path) ?? rival(element, point));
    const why = inner ?? obstacle(element, point) ?? frameAt(point);
    if (why) throw unready(selector, `${why} once the pointer is on it`);
    if (isDisabled(element)) throw unready(selector, "is disabled");
    guarding.abort();
    guardPress(element, point);
    return {};
  },

  /** Where a drag is to end. While it is `under_way`, what is dragged may cover that. @param {{selector: string, position: Point | null, under_way: boolean}} params */
  aim_drop({ selector, position, under_way }) {
    const element = findVisible(selector);
    if (!isVisible(element)) throw unready(selector, "is not visible");
    // A position beyond the element is how a caller drags by a distance.
    const beyond = position && !pointAt(element, position).inside;
    bringIntoView(element, beyond ? null : position);
    if (!beyond && !under_way) return choosePoint(element, selector, position, false);
    const { x, y } = position ? pointAt(element, position) : pointsOn(element)[0];
    const why = pathAt({ x, y }).length ? frameAt({ x, y }) : "is outside the viewport at that point";
    if (why) throw unready(selector, why);
    return { x, y };
  },

  /** Call before a drag, to learn whether it is HTML's drag and drop. */
  follow_drag() {
    following.abort();
    const options = { capture: true, signal: (following = new AbortController()).signal };
    addEventListener("dragstart", (event) => (gesture.lifted = event), options);
    addEventListener("drop", () => (gesture.dropped = true), options);
    gesture.place = aimed ? placeInTree(aimed.element) : "";
    return {};
  },

  /** Let the page draw what a move of the pointer has changed. */
  async next_frame() {
    await nextFrame();
    await pause(0);
    return { missed: gesture.missed ?? null };
  },

  /** Let the tasks that an input queued run, such as a form's submission, and say what became of the input. */
  async tick() {
    await pause(0);
    guarding.abort();
    following.abort();
    const { missed, strayed, lifted, dropped, place } = gesture;
    gesture = {};
    // Some pages move the element as it passes, and never look at the drop.
    const spurned = lifted && !lifted.defaultPrevented && !dropped && aimed?.element.isConnected && placeInTree(aimed.element) === place;
    const verdict = await finishWatching();
    return { secret: typedInSecret(), ...(missed && { missed }), ...(strayed && { strayed }), ...(spurned && { spurned }), ...verdict };
  },

  /** @param {{selector: string}} params */
  look_at_box({ selector }) {
    const box = findBox(selector);
    if (!isVisible(box)) throw unready(selector, "is not visible");
    ticked = { box, findAgain: tracker(box) };
    return { checked: checkedOf(box), radio: is(box, "[type=radio]") || roleOf(box).endsWith("radio"), ...tally() };
  },

  /** The state of that box now, or null if the page has done away with it. */
  look_again() {
    const successors = !ticked ? [] : ticked.box.isConnected ? [ticked.box] : ticked.findAgain();
    return { checked: successors.length === 1 ? checkedOf(successors[0]) : null };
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

  /** Fail unless the real pointer has reached what was aimed at. @param {{selector: string}} params */
  confirm_hover({ selector }) {
    // In quirks mode a bare :hover matches only links.
    const hovered = aimed && [aimed.element, aimed.path[0]].some((each) => is(each, ":hover:not(:root)"));
    if (!hovered) throw unready(selector, "is not under the pointer");
    return {};
  },

  /** @param {{secret: boolean}} params */
  holds_keys: ({ secret }) => beginKey(secret),

  /** Whether the next key of a text would still go to this document, and to a field. */
  next_key() {
    const holds = keepTyping() && holdsKeys();
    return { holds, editable: is(focused(), ":read-write, input:enabled:not([readonly])") };
  },
};
