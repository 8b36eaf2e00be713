// Makes the document that includes this script a target of an agent. It only ever answers requests.

import { later } from "./base.js";
import { imitating } from "./imitate.js";
import { handle, operations } from "./main.js";
import { overhear, overheard } from "./overhear.js";

// Tells the agent what this copy of the script can do, since a site may keep an old one.
const REVISION = 2;
const RESUME_KEY = "cheetah.resume";
const LONGEST_RETRY_MS = 30_000;
// A handler may open its dialog a moment after the event that the agent made up.
const DIALOG_GRACE_MS = 100;
// Trying again would get the same answer.
const FINAL = ["origin_denied", "invalid_token", "page_misbehaved"];

/** @type {WebSocket | null} */
let socket = null;
let welcomed = false;
/** Lets this tab's next document keep its id. @type {string | null} */
let resume = null;
let retries = 0;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let retry;
let answering = 0;
let accepting = false;
/** @type {string | null} */
let promptAnswer = null;
/** @type {Pick<Window, "alert" | "confirm" | "prompt"> | null} */
let realDialogs = null;

/** Tell the site. @param {"connected" | "disconnected" | "refused"} state @param {object} [more] */
function publish(state, more = {}) {
  dispatchEvent(new CustomEvent("cheetah", { detail: { state, ...more } }));
}

/** @param {object} message */
function post(message) {
  if (welcomed && socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

/** @param {"here" | "leaving"} type */
function report(type) {
  post({ type, url: location.href, title: document.title });
}

/** Storage may be forbidden. Then each document is a new target. @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {
    resume = null;
  }
}

/** The key is stored only between documents, since a tab that this one opens gets a copy of the storage. */
function takeKey() {
  withStorage((storage) => {
    resume = storage.getItem(RESUME_KEY) ?? resume;
    storage.removeItem(RESUME_KEY);
  });
  return resume;
}

/** A real dialog would stop the page, so while a request is in hand they are answered here. */
function holdDialogs() {
  answering++;
  if (realDialogs) return;
  realDialogs = { alert: window.alert, confirm: window.confirm, prompt: window.prompt };
  const seen = (/** @type {string} */ kind, /** @type {unknown} */ message = "") => {
    post({ type: "dialog", kind, message: String(message).slice(0, 2000) });
    return accepting;
  };
  window.alert = (message) => void seen("alert", message);
  window.confirm = (message) => seen("confirm", message);
  window.prompt = (message, suggestion = "") => (seen("prompt", message) ? (promptAnswer ?? suggestion) : null);
}

function releaseDialogs() {
  if (--answering) return;
  Object.assign(window, realDialogs);
  realDialogs = null;
}

/** @param {{id: number, request: Parameters<typeof handle>[0], accept: boolean, text: string | null}} message */
async function answer({ id, request, accept, text }) {
  const asker = socket;
  [accepting, promptAnswer] = [accept, text];
  holdDialogs();
  const reply = await handle(request);
  later(releaseDialogs, DIALOG_GRACE_MS);
  if (socket === asker) post({ type: "reply", id, ...reply });
}

/** @param {string} url @param {string} challenge */
async function fetchToken(url, challenge) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify({ challenge }) });
  if (!response.ok) throw new Error(`${url} answered with HTTP ${response.status}`);
  return response.text();
}

/** @param {string} agent @param {string} tokenUrl */
function connect(agent, tokenUrl) {
  const mine = (socket = new WebSocket(agent));
  let final = false;
  const refuse = (/** @type {string} */ code, /** @type {string} */ message) => {
    final = FINAL.includes(code);
    console.warn(`Cheetah: ${message}`);
    publish("refused", { code, message });
    mine.close();
  };
  mine.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "request") answer(message);
    else if (message.type === "refused") refuse(message.code, message.message);
    else if (message.type === "challenge") {
      fetchToken(tokenUrl, message.challenge).then(
        (token) => mine.send(JSON.stringify({ type: "hello", token, resume: takeKey(), revision: REVISION })),
        (error) => refuse("no_token", error.message),
      );
    } else if (message.type === "welcome") {
      [welcomed, resume, retries] = [true, message.resume, 0];
      report("here");
      publish("connected");
    }
  };
  mine.onclose = () => {
    if (socket !== mine) return;
    if (welcomed) publish("disconnected");
    welcomed = false;
    const delay = Math.min(LONGEST_RETRY_MS, 1000 * 2 ** retries++) * (0.5 + Math.random() / 2);
    if (!final) retry = setTimeout(connect, delay, agent, tokenUrl);
  };
}

export function cooperate() {
  const script = document.currentScript;
  if (!(script instanceof HTMLScriptElement) || !script.dataset.tokenUrl) {
    throw new Error('Cheetah: include this as <script src="…" data-token-url="…">, and not as a module');
  }
  // Another site could frame the page, and pass it off as its own.
  if (window !== top) return;
  Object.assign(operations, imitating, overheard);
  overhear();
  const tokenUrl = script.dataset.tokenUrl;
  const agent = new URL("/", script.dataset.agent ?? script.src).href.replace(/^http/, "ws");

  const start = () => {
    takeKey();
    connect(agent, tokenUrl);
    const title = document.querySelector("title");
    if (title) new MutationObserver(() => report("here")).observe(title, { childList: true });
  };
  addEventListener("beforeunload", () => report("leaving"));
  addEventListener("pagehide", () => {
    withStorage((storage) => resume && storage.setItem(RESUME_KEY, resume));
    clearTimeout(retry);
    socket?.close();
    [socket, welcomed] = [null, false];
  });
  addEventListener("pageshow", (event) => event.persisted && start());
  for (const type of ["currententrychange", "navigateerror"]) {
    /** @type {{navigation?: EventTarget}} */ (window).navigation?.addEventListener(type, () => report("here"));
  }
  if (document.readyState === "loading") addEventListener("DOMContentLoaded", start);
  else start();
}
