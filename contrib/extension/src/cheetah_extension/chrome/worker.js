// The service worker. It keeps the person's choices and relays; policy, leases and actions are the agent's.

import { discardAll, downloadMethods, watchDownloads } from "./downloads.js";
import { fenceMethods, removeFence, watchFence } from "./fence.js";
import { handlers, send, tend } from "./port.js";
import { changed, record, restore, state, viewers } from "./state.js";
import { detachAll, forward, offers, share, tabMethods, unshare, watchTabs } from "./tabs.js";

const PROTOCOL = 2;
// The alarm wakes a worker that Chrome has stopped. For a packed extension, Chrome stretches it to 30 s.
const TEND_MINUTES = 5 / 60;

/** The agent loses its hold on everything. */
function standDown() {
  detachAll();
  discardAll();
  removeFence();
  for (const work of state.work) if (work.outcome === "running") work.outcome = "stopped";
}

let reports = 0;

async function reportState() {
  const mine = ++reports;
  const tabs = state.paused ? [] : await offers();
  if (mine === reports && state.connection === "connected") {
    send({ method: "Port.state", params: { protocol: PROTOCOL, paused: state.paused, tabs } });
  }
}

/** @param {boolean} paused */
function setPaused(paused) {
  if (paused === state.paused) return;
  state.paused = paused;
  if (paused) {
    detachAll();
    discardAll();
  }
  reportState();
  chrome.storage.local.set({ paused });
  changed();
}

/** @type {Record<string, (params: any) => unknown>} */
const methods = {
  ...tabMethods,
  ...downloadMethods,
  ...fenceMethods,
  "Agent.work": record,
  "Agent.alive"() {},

  "Agent.busy"() {
    state.connection = "busy";
    changed();
  },

  /** @param {{protocol: number}} params */
  async "Agent.hello"({ protocol }) {
    state.connection = protocol === PROTOCOL ? "connected" : "outdated";
    changed();
    if (protocol === PROTOCOL) await reportState();
    else send({ method: "Port.state", params: { protocol: PROTOCOL } });
  },
};

handlers.lost = standDown;
handlers.request = async (request, reply) => {
  if (request.sessionId) return forward(request, reply);
  try {
    reply({ result: (await methods[request.method](request.params)) ?? {} });
  } catch (error) {
    reply({ error: { message: error instanceof Error ? error.message : String(error) } });
  }
};

// An earlier worker may have left the debugger on, with nobody to let the tabs' requests through.
const restored = restore().then(() => {
  standDown();
  changed();
  tend();
});

// Chrome wakes a worker only for listeners that were added at its start.
watchTabs(restored, () => setPaused(true));
watchDownloads();
watchFence();
chrome.runtime.onStartup.addListener(() => {});
chrome.alarms.onAlarm.addListener(() => restored.then(tend));
chrome.alarms.create("tend", { periodInMinutes: TEND_MINUTES });

chrome.runtime.onConnect.addListener((popup) => {
  viewers.add(popup);
  popup.onDisconnect.addListener(() => viewers.delete(popup));
  popup.onMessage.addListener(async (wish) => {
    await restored;
    if ("paused" in wish) setPaused(wish.paused);
    if ("share" in wish) await share(wish.share);
    if ("unshare" in wish) unshare(wish.unshare);
  });
  restored.then(changed);
});
