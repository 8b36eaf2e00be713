// Chrome does not say which tab a download came from, so it is matched to a shared tab's by address and time.

import { emit } from "./port.js";
import { changed, state } from "./state.js";

const EARLY_MS = 1000;
const LATE_MS = 15_000;
const POLL_MS = 100;
const COMPARED_CHARS = 1000; // Chrome may cut a long data: address short.

/** @type {{grant: string, url: string, name: string | null, at: number}[]} */
let announced = [];
/** The downloads that the agent was told of, and may touch. @type {Set<number>} */
const matched = new Set();

/** A shared tab is about to download `url`, or may be. @param {string} grant @param {string} url @param {string | null} name */
export function announce(grant, url, name) {
  announced.push({ grant, url: url.slice(0, COMPARED_CHARS), name, at: Date.now() });
  match();
}

async function match() {
  announced = announced.filter(({ at }) => Date.now() - at < LATE_MS);
  if (!announced.length) return;
  const startedAfter = new Date(announced[0].at - EARLY_MS).toISOString();
  for (const item of await chrome.downloads.search({ startedAfter, orderBy: ["-startTime"] })) {
    const urls = [item.url, item.finalUrl].map((url) => url.slice(0, COMPARED_CHARS));
    const source = announced.findLast(({ url, at }) => urls.includes(url) && Date.parse(item.startTime) > at - EARLY_MS);
    const name = source?.name ?? item.filename;
    if (!source || !name || matched.has(item.id)) continue;
    announced = announced.filter((each) => each !== source);
    matched.add(item.id);
    emit("Downloads.began", { grant: source.grant, guid: String(item.id), url: item.finalUrl, name });
  }
}

/** @param {chrome.downloads.DownloadItem | undefined} item */
function failure(item) {
  if (!item) return "the download was removed in the browser";
  if (item.state === "interrupted") return `the transfer broke off (${item.error})`;
  return null;
}

/** @param {number} id */
async function discard(id) {
  if (!matched.delete(id) && !state.downloads.includes(id)) return;
  state.downloads = state.downloads.filter((each) => each !== id);
  changed();
  // Whichever does not suit the download's state fails.
  await chrome.downloads.cancel(id).catch(() => {});
  await chrome.downloads.removeFile(id).catch(() => {});
  await chrome.downloads.erase({ id });
}

/** Stop the agent's downloads, and leave nothing of them. */
export function discardAll() {
  announced = [];
  state.downloads.forEach(discard);
}

export const downloadMethods = {
  /** @param {{guid: string}} params */
  async "Downloads.follow"({ guid }) {
    const id = Number(guid);
    if (matched.has(id)) state.downloads.push(id);
    changed();
    while (state.downloads.includes(id)) {
      const [item] = await chrome.downloads.search({ id });
      const [path, whole] = [item?.filename ?? "", item?.state === "complete"];
      emit("Downloads.progress", { guid, size: item?.bytesReceived ?? 0, path, whole, failure: failure(item) });
      if (item?.state !== "in_progress") break;
      // Until the agent has heard the path, it could not clear up after a browser that is killed.
      await new Promise((resolve) => setTimeout(resolve, path ? POLL_MS : POLL_MS / 10));
    }
  },

  /** @param {{guid: string}} params */
  "Downloads.discard": ({ guid }) => discard(Number(guid)),
};

export function watchDownloads() {
  chrome.downloads.onCreated.addListener(match);
  chrome.downloads.onChanged.addListener(match);
}
