// The bridge protocol for Node.js, with no dependencies. Copy this file to write a bridge of your own.
import { Buffer } from "node:buffer";
import { EventEmitter, once } from "node:events";
import process from "node:process";

const FAILED = 1;
const METHOD_NOT_FOUND = -32601;
const CANCELLED = -32800;
const WINDOW_BYTES = 1024 * 1024;
const CHUNK_BYTES = 256 * 1024;
const EVENT_BYTES = 16 * 1024;

/**
 * @typedef {object} Context
 * @property {AbortSignal} signal Aborted on cancel. Stop the work, then throw.
 * @property {(event: object) => void} progress
 * @property {AsyncIterable<Buffer>} input For an action with `streams`, as is `write`.
 * @property {(data: Buffer | string, stream?: string) => Promise<void>} write Waits while the caller is behind.
 */
/** @typedef {(params: any, context: Context) => Promise<object | null>} Method */

/** Fails a command with a stable code. */
export class ActionError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {object} message */
function send(message) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
}

/**
 * @param {string} method
 * @param {object} params
 */
export function notify(method, params) {
  send({ method, params });
}

/**
 * Tell whoever follows the server's events. Data that is too large throws here, where the agent would end the bridge.
 * @param {string} type Such as "disk.low".
 * @param {object} [data]
 */
export function emit(type, data = {}) {
  const size = Buffer.byteLength(JSON.stringify(data));
  if (size > EVENT_BYTES) {
    throw new ActionError("invalid_event", `the data of ${type} is ${size} bytes; the limit is ${EVENT_BYTES}`);
  }
  notify("emit", { type, data });
}

/**
 * @param {unknown} error
 * @param {AbortSignal} signal
 */
function failure(error, signal) {
  if (signal.aborted) return { code: CANCELLED, message: "cancelled" };
  if (error instanceof ActionError) return { code: FAILED, message: error.message, data: { code: error.code } };
  // An unforeseen error's text may quote a secret param, so it goes only to the agent's log.
  process.stderr.write(`${error instanceof Error ? error.stack : error}\n`);
  return { code: FAILED, message: "the bridge threw an error; see the agent's log" };
}

/**
 * @param {number} id
 * @param {AbortSignal} signal
 * @param {EventEmitter} news The agent's notifications about this request.
 * @returns {Context}
 */
function contextOf(id, signal, news) {
  let sent = 0;
  let written = 0;
  news.on("written", ({ total }) => (written = total));

  async function* read() {
    for (;;) {
      notify("read", { id });
      const [{ data }] = await once(news, "input", { signal });
      if (!data) return;
      yield Buffer.from(data, "base64");
    }
  }

  /** @type {Context["write"]} */
  async function write(data, stream = "stdout") {
    for (let rest = Buffer.from(data); rest.length; rest = rest.subarray(CHUNK_BYTES)) {
      const chunk = rest.subarray(0, CHUNK_BYTES);
      signal.throwIfAborted();
      while (sent + chunk.length - written > WINDOW_BYTES) await once(news, "written", { signal });
      sent += chunk.length;
      notify("output", { id, stream, data: chunk.toString("base64") });
    }
  }

  return { signal, progress: (event) => notify("progress", { id, event }), input: read(), write };
}

/**
 * Answer requests side by side, and exit when the agent closes stdin.
 * @param {Record<string, Method>} methods
 */
export async function serve(methods) {
  /** @type {Map<number, EventEmitter>} */
  const running = new Map();

  /** @param {{id?: number, method: string, params: any}} message */
  async function handle({ id, method, params }) {
    if (id === undefined) {
      if (["cancel", "input", "written"].includes(method)) running.get(params.id)?.emit(method, params);
      return;
    }
    const answer = Object.hasOwn(methods, method) && methods[method];
    if (!answer) return send({ id, error: { code: METHOD_NOT_FOUND, message: "no such method" } });
    const controller = new AbortController();
    const { signal } = controller;
    const news = new EventEmitter().on("cancel", () => controller.abort());
    running.set(id, news);
    try {
      const result = await answer(params, contextOf(id, signal, news));
      send({ id, result: result ?? null });
    } catch (error) {
      send({ id, error: failure(error, signal) });
    } finally {
      running.delete(id);
    }
  }

  // Only a line feed ends a message. JSON strings may hold other line separators, such as U+2028.
  let rest = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    rest = Buffer.concat([rest, chunk]);
    for (let end; (end = rest.indexOf("\n")) >= 0; rest = rest.subarray(end + 1)) {
      void handle(JSON.parse(rest.toString("utf8", 0, end)));
    }
  }
  process.exit(0);
}
