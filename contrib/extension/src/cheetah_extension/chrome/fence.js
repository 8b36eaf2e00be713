// Stops what the debugger cannot pause for the agent's verdict: WebSockets, a popup's first request, and the requests
// of shared and service workers. Around a tab that is being driven, those go only to hosts that the agent has cleared.

const MAX_CLEARED = 1000; // Each takes two of the 5,000 rules that Chrome allows.
const FIRST_CLEARED_RULE = 10;
const MAX_NAMED = 900; // Each takes up to two as well, or one of the 1,000 that may be regular expressions.
const FIRST_NAMED_RULE = FIRST_CLEARED_RULE + 2 * MAX_CLEARED;
const NO_TAB = -1;
// A worker may be serving the person's other tabs, so it keeps TLS to host names: a certificate vouches for those.
const UNVOUCHED = ["^(http|ws)://", String.raw`^\w+://([^/]*@)?(\[|([0-9.]+|[^./]+|[^/]*localhost\.?)[:/])`];
// Chrome shows no extension the WebSockets of those workers. This policy on their scripts holds them to the same.
const WORKER_POLICY = "connect-src 'self' http: https: wss: blob: data:";

/** The hosts of each fenced tab's documents. @type {Map<number, Set<string>>} */
const fenced = new Map();
/** Each cleared origin and its first rule, the oldest first. @type {Map<string, number>} */
const cleared = new Map();
/** The origins that policy names, which are always cleared. @type {string[]} */
let named = [];
/** The tabs that are known not to be popups which await the agent's verdict. @type {Set<number>} */
const known = new Set();
/** Popups of tabs in use, until the agent has taken them or passed them up. @type {Set<number>} */
const awaiting = new Set();
/** Whether each of the other tabs had its first request stopped here. @type {Map<number, boolean>} */
const stopped = new Map();
/** @type {Promise<unknown>} */
let turn = Promise.resolve();

/** Rules change in the order of asking. @param {() => Promise<unknown>} change */
function inTurn(change) {
  const done = turn.then(change);
  turn = done.catch(() => {});
  return done;
}

/**
 * @param {"block" | "allow"} type @param {number} firstId @param {chrome.declarativeNetRequest.RuleCondition[]} conditions
 * @returns {chrome.declarativeNetRequest.Rule[]}
 */
function rules(type, firstId, conditions) {
  const priority = type === "allow" ? 2 : 1;
  return conditions.map((condition, index) => ({ id: firstId + index, priority, action: { type }, condition }));
}

/** What lets an origin and its WebSockets through. It may end in `:*`. @param {number} firstId @param {string} origin */
function allowing(firstId, origin) {
  const pattern = origin.slice("http".length, -":*".length).replace(/[.[\]]/g, "\\$&");
  // A plain filter cannot tell a port from a password, which another host would follow.
  const filters = origin.endsWith(":*")
    ? [{ regexFilter: `^(http|ws)${pattern}(:[0-9]+)?/` }]
    : [origin, origin.replace("http", "ws")].map((each) => ({ urlFilter: `|${each}/` }));
  // Chrome leaves out top documents unless it is told which kinds to leave out.
  return rules("allow", firstId, filters.map((filter) => ({ ...filter, excludedResourceTypes: ["csp_report"] })));
}

function build() {
  const initiatorDomains = [...new Set([...fenced.values()].flatMap((hosts) => [...hosts]))];
  /** @type {chrome.declarativeNetRequest.RuleCondition[]} */
  const conditions = [];
  if (fenced.size) conditions.push({ tabIds: [...fenced.keys()], resourceTypes: ["websocket", "webtransport"] });
  if (initiatorDomains.length) {
    conditions.push({ initiatorDomains, excludedTabIds: [NO_TAB, ...known], resourceTypes: ["main_frame"] });
    conditions.push(...UNVOUCHED.map((regexFilter) => ({ initiatorDomains, tabIds: [NO_TAB], regexFilter })));
  }
  const addRules = rules("block", 2, conditions);
  if (initiatorDomains.length) {
    const sockets = named.filter((origin) => /^http:..[a-z0-9.:*-]+$/.test(origin)).map((origin) => origin.replace("http", "ws"));
    const value = [WORKER_POLICY, ...sockets].join(" ");
    addRules.push({
      id: 1,
      priority: 3,
      action: { type: "modifyHeaders", responseHeaders: [{ header: "Content-Security-Policy", operation: "append", value }] },
      condition: { initiatorDomains, tabIds: [NO_TAB, ...fenced.keys()], resourceTypes: ["script"] },
    });
  }
  const removeRuleIds = Array.from({ length: FIRST_CLEARED_RULE - 1 }, (_, index) => index + 1);
  return chrome.declarativeNetRequest.updateSessionRules({ removeRuleIds, addRules });
}

/** Once a new tab is known to be the person's or the agent's, it repeats the request that was stopped. @param {number} tabId */
async function release(tabId) {
  if (awaiting.has(tabId) || known.has(tabId) || !stopped.has(tabId)) return;
  known.add(tabId);
  await inTurn(build);
  if (!stopped.get(tabId)) return;
  // The debugger's reload posts a form again without asking. This one never left.
  const reload = fenced.has(tabId) ? chrome.debugger.sendCommand({ tabId }, "Page.reload") : chrome.tabs.reload(tabId);
  await reload.catch(() => {});
}

/** A tab in use has opened this one. @param {number} tabId */
export function holdPopup(tabId) {
  awaiting.add(tabId);
}

/**
 * Returns whether the tab is a popup that repeats its request.
 * @param {number} tabId @param {string | null} url A document that is about to load. @param {boolean} afresh It is the top one.
 */
export async function raiseFence(tabId, url, afresh) {
  await inTurn(async () => {
    if (!fenced.size) for (const { id = NO_TAB } of await chrome.tabs.query({})) if (!awaiting.has(id)) known.add(id);
    const frames = (await chrome.webNavigation.getAllFrames({ tabId })) ?? [];
    const urls = [url ?? "", ...frames.map((frame) => frame.url)].filter((each) => each.startsWith("http"));
    const earlier = afresh ? [] : (fenced.get(tabId) ?? []);
    fenced.set(tabId, new Set([...earlier, ...urls.map((each) => new URL(each).hostname)]));
    await build();
  });
  const popup = awaiting.delete(tabId);
  release(tabId);
  return popup && stopped.get(tabId) === true;
}

/** @param {number} tabId @param {boolean} refused If it is a popup, its request is never repeated. */
export function lowerFence(tabId, refused = false) {
  inTurn(async () => fenced.delete(tabId) && build());
  if (awaiting.has(tabId) && refused) return;
  awaiting.delete(tabId);
  release(tabId);
}

/** Forget what an earlier agent or worker has cleared. */
export function removeFence() {
  inTurn(async () => {
    fenced.clear();
    cleared.clear();
    named = [];
    const removeRuleIds = (await chrome.declarativeNetRequest.getSessionRules()).map(({ id }) => id);
    await chrome.declarativeNetRequest.updateSessionRules({ removeRuleIds });
  });
}

export const fenceMethods = {
  /** Policy names these origins, so not even a first WebSocket needs a verdict. @param {{origins: string[]}} params */
  "Fence.name": ({ origins }) =>
    inTurn(async () => {
      named = origins.slice(0, MAX_NAMED);
      const wanted = named.flatMap((origin, index) => allowing(FIRST_NAMED_RULE + 2 * index, origin));
      const { declarativeNetRequest: chromeRules } = chrome;
      // One host that is too long for a regular expression would spoil them all. It is cleared when it is used.
      const fits = await Promise.all(
        wanted.map(async ({ condition: { regexFilter: regex } }) => !regex || (await chromeRules.isRegexSupported({ regex })).isSupported),
      );
      const addRules = wanted.filter((_, index) => fits[index]);
      await chromeRules.updateSessionRules({ removeRuleIds: addRules.map(({ id }) => id), addRules });
    }),

  /** Policy lets pages reach this origin, and so its WebSockets. @param {{origin: string}} params */
  "Fence.clear": ({ origin }) =>
    inTurn(async () => {
      const earlier = cleared.get(origin);
      const [oldest] = cleared;
      const full = !earlier && cleared.size === MAX_CLEARED;
      const id = earlier ?? (full ? oldest[1] : FIRST_CLEARED_RULE + 2 * cleared.size);
      cleared.delete(full ? oldest[0] : origin);
      cleared.set(origin, id);
      if (earlier) return;
      await chrome.declarativeNetRequest.updateSessionRules({ removeRuleIds: [id, id + 1], addRules: allowing(id, origin) });
    }),
};

export function watchFence() {
  const onOutcome = (/** @type {{tabId: number, frameId: number, error?: string}} */ { tabId, frameId, error }) => {
    if (frameId || known.has(tabId) || !(fenced.size || awaiting.has(tabId))) return;
    stopped.set(tabId, error === "net::ERR_BLOCKED_BY_CLIENT");
    release(tabId);
  };
  chrome.webNavigation.onCommitted.addListener(onOutcome);
  chrome.webNavigation.onErrorOccurred.addListener(onOutcome);
  chrome.tabs.onRemoved.addListener((tabId) => [known, awaiting, stopped].forEach((tabs) => tabs.delete(tabId)));
}
