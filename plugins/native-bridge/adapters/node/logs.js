// A Cheetah bridge for the *.log files in one folder: node logs.js FOLDER
//
// Each file is a `log_id` target. Callers can read its last lines or wait for a new one, and capture
// gives its last lines as HTML. They never name a path, so they reach nothing outside the folder.
// A new file is the event `log.added`.
import { Buffer } from "node:buffer";
import { constants, open, readdir } from "node:fs/promises";
import { join } from "node:path";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

import { ActionError, emit, notify, serve } from "./bridge.js";

const WINDOW_BYTES = 1024 * 1024;
const MAX_LOGS = 200;
const POLL_MS = 50;
const RESCAN_MS = 1000;

const folder = process.argv[2] ?? "";
if (!folder) {
  process.stderr.write("usage: node logs.js FOLDER\n");
  process.exit(2);
}

async function listTargets() {
  const entries = await readdir(folder, { withFileTypes: true });
  const names = entries.filter((entry) => entry.isFile() && entry.name.endsWith(".log")).map(({ name }) => name);
  if (names.length > MAX_LOGS) throw new ActionError("too_large", `${folder} has over ${MAX_LOGS} logs`);
  return { log_id: names.sort().map((id) => ({ id })) };
}

/** @typedef {{inode: number, offset: number}} Position */

/**
 * Up to WINDOW_BYTES of a log: from a position, or else its end. A rotated log is read from its start.
 * @param {string} name
 * @param {Position} [from]
 */
async function read(name, from) {
  const file = await open(join(folder, name), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK).catch(
    (error) => {
      throw new ActionError(error.code === "ENOENT" ? "not_found" : "read_error", `${name}: ${error.code}`);
    },
  );
  try {
    const { ino: inode, size } = await file.stat();
    let offset = Math.max(0, size - WINDOW_BYTES);
    if (from) offset = from.inode === inode && from.offset <= size ? from.offset : 0;
    const buffer = Buffer.alloc(Math.min(WINDOW_BYTES, size - offset));
    const { bytesRead } = await file.read(buffer, 0, buffer.length, offset);
    return { inode, offset, bytes: buffer.subarray(0, bytesRead) };
  } finally {
    await file.close();
  }
}

/** @param {Buffer} bytes */
function linesOf(bytes) {
  return bytes.length ? bytes.toString().replace(/\r?\n$/, "").split(/\r?\n/) : [];
}

/**
 * @param {string} name
 * @param {number} count
 */
async function tail(name, count) {
  const { offset, bytes } = await read(name);
  const whole = linesOf(bytes).slice(offset ? 1 : 0);
  return { lines: whole.slice(-count), truncated: offset > 0 && whole.length < count };
}

/**
 * @param {string} name
 * @param {string} text
 * @param {import("./bridge.js").Context} context
 */
async function waitForLine(name, text, { signal, progress }) {
  const last = await read(name);
  let position = { inode: last.inode, offset: last.offset + last.bytes.lastIndexOf("\n") + 1 };
  progress({ watching: name });
  for (;;) {
    const { inode, offset, bytes } = await read(name, position);
    const full = bytes.length === WINDOW_BYTES;
    // An unfinished line is read again next time, unless it fills the whole window.
    const used = bytes.lastIndexOf("\n") + 1 || (full ? bytes.length : 0);
    const line = linesOf(bytes.subarray(0, used)).find((candidate) => candidate.includes(text));
    if (line !== undefined) return { line };
    position = { inode, offset: offset + used };
    await sleep(full ? 0 : POLL_MS, undefined, { signal });
  }
}

const common = { read_only: true, target: "log_id", default_target: true };
const actions = [
  {
    ...common,
    name: "log_tail",
    summary: "Read the last lines of a log, from its last MiB.",
    schema: {
      type: "object",
      properties: { lines: { type: "integer", minimum: 1, maximum: 10000, default: 20 } },
      additionalProperties: false,
    },
    result_schema: {
      type: "object",
      properties: {
        lines: { type: "array", items: { type: "string" }, description: "Oldest first." },
        truncated: { type: "boolean", description: "The last MiB held fewer lines than were asked for." },
      },
      required: ["lines", "truncated"],
    },
    examples: [{ params: { lines: 5 } }],
  },
  {
    ...common,
    name: "log_wait",
    summary: "Wait until a log gains a line that contains some text.",
    schema: {
      type: "object",
      properties: { text: { type: "string", minLength: 1 } },
      required: ["text"],
      additionalProperties: false,
    },
    result_schema: {
      type: "object",
      properties: { line: { type: "string", description: "The first new one that contains the text." } },
      required: ["line"],
    },
    examples: [{ params: { text: "no line holds\na line feed" }, slow: true }],
  },
];

/** @param {{log_id: {id: string}[]}} targets What the agent was last told. */
async function reportChanges(targets) {
  for (;;) {
    await sleep(RESCAN_MS);
    const current = await listTargets();
    if (JSON.stringify(current) !== JSON.stringify(targets)) notify("targets", { targets: current });
    for (const { id } of current.log_id) {
      if (!targets.log_id.some((known) => known.id === id)) emit("log.added", { id });
    }
    targets = current;
  }
}

await serve({
  async describe() {
    const targets = await listTargets();
    void reportChanges(targets);
    return { protocol: 1, actions, target_kinds: [{ kind: "log_id", capture: true }], targets };
  },

  async run({ action, params, target }, context) {
    if (action === "log_tail") return tail(target.log_id, params.lines ?? 20);
    if (action === "log_wait") return waitForLine(target.log_id, params.text, context);
    throw new ActionError("unknown_action", "no such action");
  },

  async dom({ target }) {
    const { lines } = await tail(target.log_id, 200);
    const items = lines.map((line) => `<li>${line.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</li>`);
    return { data: `<!doctype html><ol>${items.join("")}</ol>` };
  },
});
