// What the person has decided and is shown. It outlives the worker; only the pause outlives the browser.

/** @typedef {"unpaired" | "waiting" | "busy" | "outdated" | "connected"} Connection */
/**
 * Leave for the agent to use one tab. The agent knows only `id`. With `opener`, it is a popup that the agent has yet to take.
 * A `spare` tab serves one download.
 * @typedef {{id: string, tabId: number, own: boolean, opener?: string, spare?: boolean}} Grant
 */
/** @typedef {{tab: number, what: string, site: string, outcome: string, at: number}} Work */

const MAX_WORK = 30;

export const state = {
  /** @type {Connection} */
  connection: "waiting",
  paused: false,
  /** @type {Grant[]} */
  grants: [],
  /** The downloads that commands are waiting for. @type {number[]} */
  downloads: [],
  /** The latest first. @type {Work[]} */
  work: [],
  /** Why the agent last turned down or gave up a tab. @type {{tabId: number, code: string} | null} */
  notice: null,
};

/** The popups that are open. @type {Set<chrome.runtime.Port>} */
export const viewers = new Set();

export async function restore() {
  const stored = [chrome.storage.local.get("paused"), chrome.storage.session.get(["grants", "downloads", "work"])];
  Object.assign(state, ...(await Promise.all(stored)));
}

function badge() {
  const count = state.grants.filter((grant) => !grant.opener).length;
  if (state.paused) return { text: "II", color: "#8a5700", title: "paused" };
  if (state.connection === "connected") return { text: String(count || "on"), color: "#17703f", title: "connected" };
  if (state.connection === "waiting") return { text: "off", color: "#68655e", title: "no agent is running" };
  return { text: "!", color: "#b52a22", title: "needs attention" };
}

/** Store the state, and show it. */
export function changed() {
  const { text, color, title } = badge();
  chrome.storage.session.set({ grants: state.grants, downloads: state.downloads, work: state.work });
  chrome.action.setBadgeText({ text });
  chrome.action.setBadgeBackgroundColor({ color });
  chrome.action.setBadgeTextColor({ color: "#ffffff" });
  chrome.action.setTitle({ title: `Cheetah: ${title}` });
  for (const viewer of viewers) viewer.postMessage(state);
}

/** The agent reports each piece of work as it starts, and again as it ends. @param {Omit<Work, "at">} news */
export function record(news) {
  const begun = state.work.find((work) => work.tab === news.tab && work.outcome === "running");
  if (begun) Object.assign(begun, news);
  else state.work = [{ ...news, at: Date.now() }, ...state.work].slice(0, MAX_WORK);
  changed();
}
