// The tabs that the agent may use. Nothing about any other tab is sent to it, and no request reaches one.

import { announce } from "./downloads.js";
import { holdPopup, lowerFence, raiseFence } from "./fence.js";
import { emit } from "./port.js";
import { changed, state } from "./state.js";

/** @typedef {import("./state.js").Grant} Grant */

// What the agent's page driver needs, and no more: nothing here reaches the cookie jar or another target.
const METHODS = new Set(
  Object.entries({
    DOM: "describeNode resolveNode",
    DOMDebugger: "getEventListeners",
    Emulation: "setFocusEmulationEnabled",
    Fetch: "continueRequest continueResponse enable failRequest",
    Input: "cancelDragging dispatchKeyEvent dispatchMouseEvent",
    Network: "enable getResponseBody setBypassServiceWorker",
    Page: `addScriptToEvaluateOnNewDocument captureScreenshot createIsolatedWorld enable getNavigationHistory
      handleJavaScriptDialog navigate navigateToHistoryEntry reload screencastFrameAck setInterceptFileChooserDialog
      startScreencast stopLoading stopScreencast`,
    Runtime: "callFunctionOn enable evaluate releaseObject releaseObjectGroup runIfWaitingForDebugger",
    Target: "getTargetInfo setAutoAttach",
  }).flatMap(([domain, names]) => names.split(/\s+/).map((name) => `${domain}.${name}`)),
);
const GONE = /^(Detached while|Debugger is not attached|No tab with)/;
// Chrome refuses requests from when a tab sets out for such a page, which is before it throws the debugger out.
const OFF_LIMITS = /^Cannot (access|attach)|cannot be scripted/;
const UNWANTED = /ExtraInfo$|dataReceived$|webSocket(?!Created)|eventSource/; // Events that carry cookies or traffic.
const PATIENCE_MS = 200;
const OPEN_MS = 14_000; // Less than the agent waits, since only this side could close a tab that it never heard of.

/** Where each session leads: a tab's is named after its grant, and a frame's by Chrome. @type {Map<string, chrome.debugger.DebuggerSession>} */
const sessions = new Map();
/** The last detachment of each tab, which an attachment has to wait for. @type {Map<number, Promise<unknown>>} */
const detaching = new Map();

const ignore = () => {};
const pause = () => new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));

/** @param {number | undefined} tabId */
function grantOf(tabId) {
  return state.grants.find((grant) => grant.tabId === tabId);
}

/** @param {string} id */
function granted(id) {
  const grant = state.grants.find((each) => each.id === id);
  if (!grant || state.paused) throw new Error("the tab is not shared");
  return grant;
}

/** @param {Omit<Grant, "id">} terms */
function addGrant(terms) {
  const grant = { id: crypto.randomUUID(), ...terms };
  state.grants.push(grant);
  changed();
  return grant;
}

/** @param {Grant} grant */
async function describe({ id, tabId, own }) {
  const { url = "", title = "", windowId } = await chrome.tabs.get(tabId);
  return { grant: id, own, url, title, windowId };
}

/** Runs in the page. */
function removeBanner() {
  const others = document.adoptedStyleSheets.filter((sheet) => !sheet.cssRules[0]?.cssText.includes("--cheetah-banner"));
  if (others.length < document.adoptedStyleSheets.length) document.adoptedStyleSheets = others;
}

/** Requests stop reaching the tab at once, though the debugger takes a moment to leave. @param {Grant} grant */
function detach({ tabId }) {
  lowerFence(tabId, true);
  for (const [id, session] of sessions) if (session.tabId === tabId) sessions.delete(id);
  const leave = async () => {
    // Only the debugger reaches a blank tab, and only a script one that the debugger was thrown out of.
    const bannerGone = chrome.debugger
      .sendCommand({ tabId }, "Runtime.evaluate", { expression: `(${removeBanner})()` })
      .catch(() => chrome.scripting.executeScript({ target: { tabId }, func: removeBanner }));
    await Promise.race([bannerGone.catch(ignore), pause()]);
    await chrome.debugger.detach({ tabId }).catch(ignore);
  };
  detaching.set(tabId, (detaching.get(tabId) ?? Promise.resolve()).then(leave));
}

/** @param {Grant | undefined} grant @param {"closed" | "unshared" | "detached"} why */
function revoke(grant, why) {
  if (!grant || !state.grants.includes(grant)) return;
  state.grants = state.grants.filter((each) => each !== grant);
  emit("Tabs.gone", { grant: grant.id, why });
  detach(grant);
  changed();
}

/** Take the debugger off every tab. They stay shared. */
export function detachAll() {
  state.grants.forEach(detach);
  for (const { tabId, spare } of state.grants) if (spare) chrome.tabs.remove(tabId).catch(ignore);
  state.grants = state.grants.filter(({ opener, spare }) => !opener && !spare);
}

/** Every grant, for an agent that has just connected or been resumed. */
export async function offers() {
  const described = await Promise.all(state.grants.map((grant) => describe(grant).catch(ignore)));
  return described.filter(Boolean);
}

/** @param {number} tabId */
export async function share(tabId) {
  if (grantOf(tabId) || state.paused || state.connection !== "connected") return;
  state.notice = null;
  emit("Tabs.offered", await describe(addGrant({ tabId, own: false })));
}

/** @param {number} tabId */
export function unshare(tabId) {
  revoke(grantOf(tabId), "unshared");
}

/** Pass a request of the DevTools protocol to a tab. @param {import("./port.js").Request} request @param {(answer: object) => void} reply */
export function forward({ sessionId = "", method, params }, reply) {
  const session = sessions.get(sessionId);
  if (!METHODS.has(method)) return reply({ error: { message: "the extension does not pass this on" } });
  // For a tab that has gone, the agent gets the true reason as an event.
  if (!session) return;
  chrome.debugger.sendCommand(session, method, params).then(
    (result = {}) => sessions.has(sessionId) && reply({ result }),
    ({ message }) => {
      if (OFF_LIMITS.test(message)) revoke(grantOf(session.tabId), "detached");
      else if (!GONE.test(message)) reply({ error: message.startsWith("{") ? JSON.parse(message) : { message } });
    },
  );
}

export const tabMethods = {
  /** @param {{windowId: number | null, active: boolean, spare: boolean}} params */
  async "Tabs.open"({ windowId, active, spare }) {
    if (state.paused) throw new Error("the agent is paused");
    const [url, began] = ["about:blank", performance.now()];
    const tab = windowId
      ? await chrome.tabs.create({ url, windowId, active })
      : (await chrome.windows.create({ url, focused: false }))?.tabs?.[0];
    if (!tab?.id) throw new Error("no window opened");
    const grant = addGrant({ tabId: tab.id, own: true, spare });
    // The blank page has to finish loading, or its events would pass for the next one's.
    while (performance.now() - began < OPEN_MS) {
      if ((await chrome.tabs.get(tab.id)).status === "complete") return describe(grant);
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    await chrome.tabs.remove(tab.id);
    throw new Error("the new tab did not load in time");
  },

  /** @param {{grant: string}} params */
  async "Tabs.attach"({ grant: id }) {
    const grant = granted(id);
    const { tabId } = grant;
    const earlier = detaching.get(tabId);
    await earlier;
    await chrome.debugger.attach({ tabId }, "1.3");
    const [targets, tab] = await Promise.all([chrome.debugger.getTargets(), describe(grant)]);
    if (detaching.get(tabId) !== earlier) {
      detach(grant);
      throw new Error("the tab was taken back");
    }
    sessions.set(id, { tabId });
    delete grant.opener;
    changed();
    return { ...tab, frameId: targets.find((target) => target.tabId === tabId)?.id };
  },

  /** @param {{grant: string, url: string | null, top: boolean}} params */
  async "Fence.raise"({ grant, url, top }) {
    return { repeats: await raiseFence(granted(grant).tabId, url, top) };
  },

  /** @param {{grant: string}} params */
  "Fence.lower": ({ grant }) => lowerFence(granted(grant).tabId),

  /** @param {{grant: string}} params */
  async "Tabs.focus"({ grant }) {
    const tab = await chrome.tabs.update(granted(grant).tabId, { active: true });
    if (tab) await chrome.windows.update(tab.windowId, { focused: true });
  },

  /** @param {{grant: string, close?: boolean, code?: string}} params */
  async "Tabs.release"({ grant: id, close, code }) {
    const grant = granted(id);
    if (close) await chrome.tabs.remove(grant.tabId);
    else if (!code) lowerFence(grant.tabId);
    else if (!grant.opener) state.notice = { tabId: grant.tabId, code };
    revoke(grant, close ? "closed" : "unshared");
  },
};

/** @param {Promise<unknown>} restored @param {() => void} onCancel Called when the person cancels Chrome's debugging bar. */
export function watchTabs(restored, onCancel) {
  chrome.debugger.onEvent.addListener(({ tabId, sessionId }, method, /** @type {any} */ params) => {
    const grant = grantOf(tabId);
    if (!grant || !sessions.has(grant.id)) return;
    if (method === "Target.attachedToTarget") sessions.set(params.sessionId, { tabId, sessionId: params.sessionId });
    if (method === "Target.detachedFromTarget") sessions.delete(params.sessionId);
    if (method === "Page.downloadWillBegin") announce(grant.id, params.url, params.suggestedFilename);
    else if (!UNWANTED.test(method)) emit(method, params, sessionId ?? grant.id);
  });

  chrome.debugger.onDetach.addListener(async ({ tabId }, reason) => {
    await restored;
    if (reason === "canceled_by_user") return onCancel();
    const grant = grantOf(tabId);
    await pause(); // If the tab is closing, that is the news.
    revoke(grant, "detached");
  });

  chrome.tabs.onRemoved.addListener(async (tabId) => {
    await restored;
    revoke(grantOf(tabId), "closed");
    detaching.delete(tabId);
  });

  const onChange = async (/** @type {number} */ tabId) => {
    const grant = grantOf(tabId);
    const tab = grant && (await describe(grant).catch(ignore));
    if (tab && sessions.has(tab.grant)) emit("Tabs.changed", tab);
  };
  chrome.tabs.onUpdated.addListener(onChange);
  chrome.tabs.onAttached.addListener(onChange);

  chrome.webNavigation.onCreatedNavigationTarget.addListener(({ sourceTabId, tabId, url }) => {
    const source = grantOf(sourceTabId);
    const opener = source?.opener ?? source?.id; // A popup may open another before the agent has taken it.
    if (!opener || !sessions.has(opener)) return;
    holdPopup(tabId);
    // If it turns out to be a download, that begins before the debugger could be there.
    announce(opener, url, null);
    emit("Tabs.offered", { grant: addGrant({ tabId, own: true, opener }).id, url, opener });
  });
}
