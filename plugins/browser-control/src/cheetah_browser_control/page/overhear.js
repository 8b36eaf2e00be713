// What a cooperative page has no debugger to tell: its requests, its console, its listeners and its history.

import { Fault, allRoots, cut, later } from "./base.js";
import { numberNodes, setListening } from "./controls.js";

const MAX_KEPT = 500;
const MAX_MESSAGE = 8000;
const CLICK_EVENTS = ["auxclick", "click", "contextmenu", "dblclick", "mousedown", "mouseup", "pointerdown", "pointerup"];
// An element that listens to more kinds is a framework's root, which listens for everything inside it.
const MAX_KINDS = 20;
const REQUEST_TYPES = { navigation: "document", xmlhttprequest: "xhr", fetch: "fetch", script: "script", img: "image", link: "stylesheet", beacon: "ping" };

/** @type {{level: string, text: string, time_ms: number}[]} */
const messages = [];
/** @type {{url: string, status: number | null, type: string, time_ms: number}[]} */
const requests = [];
const lost = { messages: 0, requests: 0 };
/** The kinds of event that each element has been given a listener for. @type {WeakMap<Element, Set<string>>} */
const heard = new WeakMap();

/** @param {unknown} value */
function spell(value) {
  try {
    if (value instanceof Error) return value.stack ?? String(value);
    return typeof value === "object" && !(value instanceof Node) ? JSON.stringify(value) : String(value);
  } catch {
    return "[object]";
  }
}

/** @param {string} level @param {unknown[]} values */
function keepMessage(level, values) {
  const [first, ...rest] = values;
  const filled = typeof first === "string" ? first.replace(/%[sdifoOc]/g, (mark) => (!rest.length ? mark : mark === "%c" ? (rest.shift(), "") : spell(rest.shift()))) : first;
  const text = cut(values.length ? [filled, ...rest].map(spell).join(" ") : "", MAX_MESSAGE);
  if (messages.push({ level, text, time_ms: Date.now() }) > MAX_KEPT && messages.shift()) lost.messages++;
}

/** @param {PerformanceEntry[]} entries */
function keepRequests(entries) {
  for (const { name, responseStatus, initiatorType, startTime } of /** @type {PerformanceResourceTiming[]} */ (entries)) {
    const type = Reflect.get(REQUEST_TYPES, initiatorType) ?? "other";
    const request = { url: cut(name, MAX_MESSAGE), status: responseStatus || null, type, time_ms: Math.round(performance.timeOrigin + startTime) };
    if (requests.push(request) > MAX_KEPT && requests.shift()) lost.requests++;
  }
}

const timings = new PerformanceObserver((list) => keepRequests(list.getEntries()));

/** It hears only what happens from now on, but for requests. */
export function overhear() {
  for (const level of /** @type {const} */ (["debug", "log", "info", "warn", "error"])) {
    const real = console[level];
    console[level] = (...values) => {
      keepMessage(level === "warn" ? "warning" : level, values);
      real.apply(console, values);
    };
  }
  addEventListener("error", (event) => keepMessage("uncaught", [event.error ?? event.message]));
  addEventListener("unhandledrejection", (event) => keepMessage("uncaught", [event.reason]));
  keepRequests(performance.getEntriesByType("navigation"));
  timings.observe({ type: "resource", buffered: true });
  EventTarget.prototype.addEventListener = new Proxy(EventTarget.prototype.addEventListener, {
    apply(real, target, values) {
      if (target instanceof Element) heard.set(target, (heard.get(target) ?? new Set()).add(values[0]));
      return Reflect.apply(real, target, values);
    },
  });
}

/** @param {Element} element */
function listens(element) {
  const kinds = heard.get(element);
  if (kinds && kinds.size > MAX_KINDS) return false;
  return CLICK_EVENTS.some((kind) => kinds?.has(kind) || typeof Reflect.get(element, `on${kind}`) === "function");
}

/** @type {Record<string, (params: any) => object | Promise<object>>} */
export const overheard = {
  get_console: () => ({ entries: messages, lost: lost.messages }),

  get_requests() {
    keepRequests(timings.takeRecords());
    return { entries: requests, lost: lost.requests };
  },

  find_listeners() {
    const found = allRoots().flatMap((root) => [...root.querySelectorAll("*")]).filter(listens);
    found.forEach((element, number) => numberNodes([number], element));
    setListening([...found.keys()]);
    return {};
  },

  /** A page knows only the entries of its own origin, which policy allows. @param {{step: number}} params */
  async travel({ step }) {
    const { navigation } = /** @type {any} */ (window);
    if (step && !(step < 0 ? navigation?.canGoBack : navigation?.canGoForward)) {
      throw new Fault("no_history", `there is no page of this site to go ${step < 0 ? "back" : "forward"} to`);
    }
    const { committed, finished } = step < 0 ? navigation.back() : step ? navigation.forward() : navigation.reload();
    finished.catch(() => {});
    // If the document goes, this is never answered.
    const stayed = new Promise((resolve) => later(() => resolve(false), 10_000));
    if (!(await Promise.race([committed.catch(() => false), stayed]))) throw new Fault("navigation_failed", "the page stayed where it was");
    return {};
  },
};
