// The made-up events that stand in for real input in a cooperative page.

import { Fault, focused, is, lineage, nextFrame, pause } from "./base.js";
import { tell } from "./edit.js";
import { pathAt } from "./hit.js";
import { aimed, pointing } from "./point.js";
import { chooser, setChooser } from "./upload.js";

/** @typedef {{x: number, y: number}} Point */

const KEY_EDITS = new Map(Object.entries({ Backspace: "delete", Delete: "forwardDelete", Enter: "insertLineBreak" }));
const BUTTONS = { left: [0, 1], middle: [1, 4], right: [2, 2] };
const DRAG_STEPS = 4;

/** Puts back what `catch_chooser` has replaced. */
let releaseChooser = () => {};

/** @param {string[]} modifiers */
function held(modifiers) {
  const [altKey, ctrlKey, metaKey, shiftKey] = ["Alt", "Control", "Meta", "Shift"].map((name) => modifiers.includes(name));
  return { altKey, ctrlKey, metaKey, shiftKey };
}

/** Returns whether the page let the last one go ahead. @param {Element} element @param {Point} point @param {string[]} types @param {DragEventInit} [more] */
function fire(element, { x, y }, types, more = {}) {
  let proceed = true;
  for (const type of types) {
    const spreads = type !== "pointerenter" && type !== "mouseenter";
    const init = { bubbles: spreads, cancelable: spreads, composed: true, clientX: x, clientY: y, view: window, ...more };
    const pointer = { ...init, pointerId: 1, pointerType: "mouse", isPrimary: true };
    const event = type.startsWith("pointer") ? new PointerEvent(type, pointer) : type.startsWith("dr") ? new DragEvent(type, init) : new MouseEvent(type, init);
    proceed = element.dispatchEvent(event);
  }
  return proceed;
}

/** What a real pointer would touch where the last aim was. */
function touched() {
  if (!aimed) throw new Fault("page_changed", "the page was replaced before the input");
  if (!aimed.element.isConnected) throw new Fault("element_not_interactable", "the element was replaced before the input");
  return { ...aimed, hit: aimed.path[0].isConnected ? aimed.path[0] : aimed.element };
}

/** @param {Element} hit @param {Point} point @param {MouseEventInit} init */
function press(hit, point, init) {
  if (!fire(hit, point, ["pointerdown", "mousedown"], init)) return false;
  const focusable = lineage(hit).find((each) => is(each, "a[href], button, input, select, summary, textarea, [tabindex], [contenteditable]"));
  if (focusable instanceof HTMLElement || focusable instanceof SVGElement) focusable.focus({ preventScroll: true });
  return true;
}

/** @type {Record<string, (params: any) => object | Promise<object>>} */
export const imitating = {
  imitate_hover() {
    const { element, hit, point } = touched();
    fire(hit, point, ["pointerover", "mouseover"]);
    for (const each of new Set([element, hit])) fire(each, point, ["pointerenter", "mouseenter"]);
    fire(hit, point, ["pointermove", "mousemove"]);
    return {};
  },

  /** @param {{button?: keyof typeof BUTTONS, count?: number, modifiers?: string[]}} params */
  imitate_click({ button: name = "left", count = 1, modifiers = [] }) {
    const { hit, point } = touched();
    const [button, buttons] = BUTTONS[name];
    for (let detail = 1; detail <= count; detail++) {
      const init = { button, detail, ...held(modifiers) };
      press(hit, point, { ...init, buttons });
      if (name === "right") fire(hit, point, ["contextmenu"], { ...init, buttons });
      fire(hit, point, ["pointerup", "mouseup", button ? "auxclick" : "click"], init);
      if (detail === 2 && !button) fire(hit, point, ["dblclick"], init);
    }
    return {};
  },

  /** @param {{to: string, position: Point | null}} params */
  async imitate_drag({ to: selector, position }) {
    const { hit, point } = touched();
    const under = (/** @type {Point} */ at) => pathAt(at)[0] ?? document.documentElement;
    const carried = press(hit, point, { buttons: 1 }) && lineage(hit).find((each) => each instanceof HTMLElement && each.draggable);
    const dataTransfer = new DataTransfer();
    const lifted = carried && fire(carried, point, ["dragstart"], { buttons: 1, dataTransfer });
    let to;
    try {
      to = pointing.aim_drop({ selector, position, under_way: true });
    } catch (error) {
      fire(carried || hit, point, [lifted ? "dragend" : "pointercancel"], { dataTransfer });
      throw error;
    }
    let [over, welcome] = [/** @type {Element | null} */ (null), false];
    for (let step = 1; step <= DRAG_STEPS + 1; step++) {
      const part = Math.min(1, step / DRAG_STEPS);
      const at = { x: point.x + (to.x - point.x) * part, y: point.y + (to.y - point.y) * part };
      await nextFrame();
      await pause(0);
      const now = under(at);
      if (lifted && now !== over) {
        fire(now, at, ["dragenter"], { dataTransfer });
        if (over) fire(over, at, ["dragleave"], { dataTransfer });
      }
      welcome = !fire((over = now), at, lifted ? ["dragover"] : ["pointermove", "mousemove"], { buttons: 1, dataTransfer });
    }
    await nextFrame();
    if (!lifted) fire(under(to), to, ["pointerup", "mouseup"]);
    if (lifted && welcome && over) fire(over, to, ["drop"], { dataTransfer });
    if (lifted) fire(carried, to, ["dragend"], { dataTransfer });
    return {};
  },

  /** @param {{key: string, code: string, modifiers: string[], key_code?: number}} params */
  imitate_key({ key, code, modifiers, key_code: keyCode = 0 }) {
    const element = focused();
    const init = { key, code, keyCode, which: keyCode, ...held(modifiers), bubbles: true, cancelable: true, composed: true };
    const types = [...key].length === 1;
    let proceed = element.dispatchEvent(new KeyboardEvent("keydown", init)) && !init.altKey && !init.ctrlKey && !init.metaKey;
    if (proceed && types) proceed = element.dispatchEvent(new KeyboardEvent("keypress", { ...init, charCode: key.codePointAt(0) }));
    if (proceed && key === "Enter" && element instanceof HTMLInputElement) element.form?.requestSubmit();
    else if (proceed && is(element, ":read-write")) {
      const edit = types ? "insertText" : KEY_EDITS.get(key);
      if (edit && (!types || tell(element, "beforeinput", key))) document.execCommand(edit, false, key);
    }
    element.dispatchEvent(new KeyboardEvent("keyup", init));
    return {};
  },

  /** A browser opens a chooser only for a person, so the page's request for one is taken here. */
  catch_chooser() {
    releaseChooser();
    const { prototype } = HTMLInputElement;
    const { click, showPicker } = prototype;
    const onClick = (/** @type {Event} */ event) => {
      const [input] = event.composedPath();
      if (!(input instanceof HTMLInputElement) || input.type !== "file") return;
      event.preventDefault();
      setChooser(input);
    };
    const catching = (/** @type {() => void} */ real) =>
      /** @this {HTMLInputElement} */
      function () {
        return this.type === "file" ? setChooser(this) : real.call(this);
      };
    Object.assign(prototype, { click: catching(click), showPicker: catching(showPicker) });
    addEventListener("click", onClick, true);
    releaseChooser = () => {
      Object.assign(prototype, { click, showPicker });
      removeEventListener("click", onClick, true);
      releaseChooser = () => {};
    };
    return {};
  },

  chooser_caught: () => ({ caught: chooser !== null }),

  release_chooser() {
    releaseChooser();
    return {};
  },
};
