// The bridge protocol for Node.js, with no dependencies. Copy this file to write a bridge of your own.
import { Buffer } from "node:buffer";
import process from "node:process";

const FAILED = 1;
const METHOD_NOT_FOUND = -32601;
const CANCELLED = -32800;

/**
 * @typedef {object} Context
 * @property {AbortSignal} signal Aborted on cancel. Stop the work, then throw.
 * @property {(event: object) => void} progress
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
 * Answer requests side by side, and exit when the agent closes stdin.
 * @param {Record<string, Method>} methods
 */
export async function serve(methods) {
  /** @type {Map<number, AbortController>} */
  const running = new Map();

  /** @param {{id?: number, method: string, params: any}} message */
  async function handle({ id, method, params }) {
    if (id === undefined) {
      if (method === "cancel") running.get(params.id)?.abort();
      return;
    }
    const answer = Object.hasOwn(methods, method) && methods[method];
    if (!answer) return send({ id, error: { code: METHOD_NOT_FOUND, message: "no such method" } });
    const controller = new AbortController();
    const { signal } = controller;
    running.set(id, controller);
    try {
      const result = await answer(params, { signal, progress: (event) => notify("progress", { id, event }) });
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
