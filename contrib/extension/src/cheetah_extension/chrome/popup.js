// Shows the worker's state, and passes on the person's wishes. Titles and addresses are only ever set as text.

/** @typedef {typeof import("./state.js").state} State */

/** A label, its colour, and advice in which backticks mark a command. */
const STATUS = {
  connected: ["Connected", "good", ""],
  paused: ["Paused", "warn", "The agent cannot use these tabs or open others."],
  waiting: ["No agent is running", "quiet", "Start `cheetah up` or `cheetah agent` with `driver = \"extension\"` in its settings."],
  unpaired: ["Not paired", "bad", "Run `cheetah browser pair` in a terminal."],
  busy: ["Waiting its turn", "warn", "The agent is connected to another browser or profile."],
  outdated: ["Versions differ", "bad", "Run `cheetah browser pair` and reload this extension."],
};
/** @type {Record<string, string>} */
const NOTICES = {
  policy_denied: "The agent’s policy does not allow this site.",
  too_many_tabs: "The agent has as many tabs as its settings allow.",
  tab_navigated_away: "Sharing ended when this tab left the allowed sites.",
  private_address: "Sharing ended when this tab was answered from a private address.",
  tab_crashed: "Sharing ended when this tab crashed.",
  tab_unresponsive: "Sharing ended when this tab stopped answering.",
};
/** @type {Record<string, string>} */
const TONES = { done: "good", running: "warn", stopped: "quiet" };

/** @type {chrome.runtime.Port} */
let worker;
/** @type {State | null} */
let latest = null;
let listed = "";

/** @param {string} id */
function part(id) {
  return /** @type {HTMLButtonElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** @param {{id?: number, title?: string, url?: string, own: boolean}} tab */
function tabRow({ id, title, url = "", own }) {
  const host = URL.canParse(url) ? new URL(url).host : "";
  const name = host ? title || host : "Blank tab";
  const detail = [host, own ? "the agent’s" : "yours"].filter(Boolean).join(" · ");
  const button = make("button", "", "Unshare");
  button.ariaLabel = `Unshare ${name}`;
  button.onclick = () => worker.postMessage({ unshare: id });
  return make("li", "", make("div", "grow", make("p", "line", name), make("p", "line quiet", detail)), button);
}

/** @param {import("./state.js").Work} work */
function workRow({ at, what, site, outcome }) {
  return make(
    "li",
    "",
    make("time", "quiet", new Date(at).toLocaleTimeString([], { hourCycle: "h23" })),
    make("code", "", what),
    make("span", "grow line quiet", site),
    make("span", `outcome line ${TONES[outcome] ?? "bad"}`, outcome.replaceAll("_", " ")),
  );
}

async function draw() {
  const [open, [current]] = await Promise.all([chrome.tabs.query({}), chrome.tabs.query({ active: true, currentWindow: true })]);
  if (!latest) return;
  const { paused, connection, grants, work, notice } = latest;
  const [label, tone, advice] = STATUS[paused ? "paused" : connection];
  Object.assign(part("status"), { textContent: label, className: tone });
  part("advice").hidden = !advice;
  part("advice").replaceChildren(...advice.split("`").map((text, index) => (index % 2 ? make("code", "", text) : text)));
  Object.assign(part("pause"), { textContent: paused ? "Resume" : "Pause", className: paused ? "primary" : "" });
  part("pause").onclick = () => worker.postMessage({ paused: !paused });

  const shared = grants.flatMap(({ tabId, own, opener }) =>
    open.filter(({ id }) => id === tabId && !opener).map(({ id, title, url }) => ({ id, title, url, own })),
  );
  // A button that is replaced between the press and the release loses its click.
  if (listed !== JSON.stringify(shared)) part("tabs").replaceChildren(...shared.map(tabRow));
  listed = JSON.stringify(shared);

  const web = /^https?:/.test(current?.url ?? "");
  part("share").hidden = shared.some(({ id }) => id === current?.id);
  part("share").disabled = paused || connection !== "connected" || !web;
  part("share").textContent = web ? "Share this tab" : "Only web pages can be shared";
  part("share").onclick = () => worker.postMessage({ share: current.id });
  part("notice").hidden = !notice || notice.tabId !== current?.id;
  part("notice").textContent = NOTICES[notice?.code ?? ""] ?? "Chrome does not let the agent use this tab.";
  part("work").replaceChildren(...work.map(workRow));
}

function connect() {
  worker = chrome.runtime.connect();
  worker.onMessage.addListener((state) => {
    latest = state;
    draw();
  });
  // The worker was stopped. Connecting starts another.
  worker.onDisconnect.addListener(() => setTimeout(connect, 100));
}

connect();
chrome.tabs.onUpdated.addListener(draw);
