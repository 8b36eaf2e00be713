// The native port to the agent. While it is open, Chrome keeps the worker alive.

import { changed, state } from "./state.js";

const HOST = "cheetah.agent";
const RETRY_MS = 500;
const MAX_UNANSWERED = 3;

/** @typedef {{id: number, method: string, params: any, sessionId?: string}} Request */

/** @type {chrome.runtime.Port | null} */
let port = null;
let heard = false;
let unanswered = 0;

export const handlers = {
  /** @type {(request: Request, reply: (answer: object) => void) => void} */
  request: () => {},
  lost: () => {},
};

/** Send an event, if an agent is being served. @param {string} method @param {object} [params] @param {string} [sessionId] */
export function emit(method, params = {}, sessionId = undefined) {
  if (state.connection === "connected") send({ method, params, sessionId });
}

/** @param {object} message */
export function send(message) {
  port?.postMessage(message);
}

/** @param {import("./state.js").Connection} connection */
function lose(connection) {
  [port, heard, unanswered] = [null, false, 0];
  state.connection = connection;
  handlers.lost();
  changed();
}

function open() {
  const mine = (port = chrome.runtime.connectNative(HOST));
  let pieces = "";
  mine.onMessage.addListener((message) => {
    [heard, unanswered] = [true, 0];
    if ("piece" in message) {
      pieces += message.piece;
      if (!message.last) return;
      [message, pieces] = [JSON.parse(pieces), ""];
    }
    const { id } = message;
    handlers.request(message, (answer) => {
      if (port !== mine) return;
      try {
        mine.postMessage({ id, ...answer });
      } catch {
        mine.postMessage({ id, error: { message: "the reply is over the 64 MiB that an extension can send" } });
      }
    });
  });
  mine.onDisconnect.addListener(() => {
    void chrome.runtime.lastError;
    // A host waits for as long as there is no agent, so one that ends in silence is missing or broken.
    const served = heard;
    lose(served ? "waiting" : "unpaired");
    if (served) setTimeout(tend, RETRY_MS);
  });
  setTimeout(() => {
    if (port !== mine || state.connection !== "unpaired") return;
    state.connection = "waiting";
    changed();
  }, RETRY_MS);
}

/** Call every few seconds. It connects if need be, and drops an agent that has frozen. */
export function tend() {
  if (port && heard && unanswered++ >= MAX_UNANSWERED) {
    port.disconnect();
    lose("waiting");
  }
  if (!port) open();
  else if (heard) send({ method: "Port.ping" });
}
