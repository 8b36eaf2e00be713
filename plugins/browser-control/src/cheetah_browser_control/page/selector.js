// Reads a selector into its steps. A fault names the character at which it is.

import { Fault, oneLine } from "./base.js";
import { ROLES } from "./roles.js";
import { blindToSecrets } from "./secret.js";

/** A quoted value is `exact`. @typedef {{text: string, exact: boolean}} Wanted */
/** @typedef {{kind: string, source: string, css?: string[], wanted?: Wanted, role?: string, states?: [string, string][], index?: number}} Step */

const FORMS = ["text", "role", "label", "placeholder", "testid", "has-text", "nth"];
const STATES = new Map(
  Object.entries({
    checked: /^(true|false|mixed)$/, disabled: /^(true|false)$/, expanded: /^(true|false)$/, level: /^[1-9]\d*$/,
    pressed: /^(true|false|mixed)$/, selected: /^(true|false)$/,
  }),
);
const QUOTED = String.raw`"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`;
// One part of CSS. It ends at `>>`, which begins the next step, or at `>>>`, which goes into a shadow root.
const CSS_PART = new RegExp(String.raw`(?:\\.|${QUOTED}|(?!>>).)*`, "sy");

/** @param {string} css */
export function isReference(css) {
  return /^@e\d+$/.test(css);
}

/** @param {string} css */
function isCss(css) {
  try {
    document.createDocumentFragment().querySelector(css);
    return true;
  } catch {
    return false;
  }
}

class Reader {
  /** @param {string} selector */
  constructor(selector) {
    this.selector = selector;
    this.at = 0;
  }

  /** @param {string} why @returns {never} */
  fail(why, at = this.at) {
    const place = at < this.selector.length ? `at character ${[...this.selector.slice(0, at)].length + 1}` : "at its end";
    throw new Fault("invalid_selector", `${JSON.stringify(this.selector)} is not a valid selector: ${place}, ${why}`);
  }

  /** What a sticky pattern matches here, or null. White space after it is passed over. @param {RegExp} pattern */
  take(pattern) {
    pattern.lastIndex = this.at;
    const match = pattern.exec(this.selector);
    if (!match) return null;
    for (this.at = pattern.lastIndex; /\s/.test(this.selector[this.at] ?? ""); ) this.at++;
    return match[1] ?? match[0];
  }

  /** @param {RegExp} bare @returns {Wanted} */
  value(bare) {
    if (/["']/.test(this.selector[this.at] ?? "")) {
      const quoted = this.take(new RegExp(QUOTED, "sy")) ?? this.fail("this quote is never closed");
      return { text: oneLine(quoted.slice(1, -1).replace(/\\(.)/gs, (_, sign) => (/[nrt]/.test(sign) ? " " : sign))), exact: true };
    }
    return { text: oneLine(this.take(bare)) || this.fail("a value is missing"), exact: false };
  }

  css() {
    const parts = [];
    do {
      const start = this.at;
      const css = (this.take(CSS_PART) ?? "").trim();
      if (!css) this.fail("a selector is missing");
      if (!isReference(css) && !isCss(css)) {
        // The browser does not say where. It is after the longest beginning that it accepts.
        let good = css.length - 1;
        while (good && !isCss(css.slice(0, good))) good--;
        this.fail(`${JSON.stringify(css.slice(good, good + 20))} is not CSS`, start + good);
      }
      const blind = blindToSecrets(css);
      // The browser's own complaint would quote the secrets.
      if (blind !== css && !isCss(blind)) this.fail("a value cannot be compared in this way", start);
      parts.push(blind);
    } while (this.take(/>>>/y));
    return parts;
  }

  role() {
    const start = this.at;
    const word = this.take(/[\w-]+/y)?.toLowerCase() ?? this.fail("a role is missing");
    const role = word === "image" ? "img" : word;
    if (!ROLES.has(role) && !role.startsWith("doc-")) this.fail(`${JSON.stringify(word)} is not an ARIA role`, start);
    /** @type {Pick<Step, "role" | "wanted"> & {states: [string, string][]}} */
    const step = { role, states: [] };
    while (this.take(/\[/y)) {
      const keyAt = this.at;
      const key = this.take(/[\w-]*/y) ?? "";
      if (key !== "name" && !STATES.has(key)) this.fail(`expected one of name, ${[...STATES.keys()].join(", ")}`, keyAt);
      const given = this.take(/=/y);
      const valueAt = this.at;
      if (!given && (key === "name" || key === "level")) this.fail(`${key} needs "=" and a value`);
      const value = given ? this.value(/[^\]]*/y) : { text: "true", exact: true };
      if (key === "name") step.wanted = value;
      else if (STATES.get(key)?.test(value.text)) step.states.push([key, value.text]);
      else this.fail(`${key} cannot be ${JSON.stringify(value.text)}`, valueAt);
      if (!this.take(/\]/y)) this.fail('expected "]"');
    }
    return step;
  }

  /** @param {boolean} first @returns {Omit<Step, "source">} */
  step(first) {
    const start = this.at;
    const kind = this.take(/([\w-]+)\s*=/y);
    if (!kind) return { kind: "css", css: this.css() };
    if (!FORMS.includes(kind)) this.fail(`${kind}= is not one of ${FORMS.map((form) => `${form}=`).join(", ")}`, start);
    if (first && (kind === "nth" || kind === "has-text")) this.fail(`${kind}= needs a selector and ">>" before it`, start);
    if (kind === "role") return { kind, ...this.role() };
    if (kind === "nth") return { kind, index: Number(this.take(/-?\d+/y) ?? this.fail("expected a whole number")) };
    const valueAt = this.at;
    const wanted = this.value(/(?:(?!>>).)*/sy);
    return wanted.text ? { kind, wanted } : this.fail("the value is empty", valueAt);
  }
}

/** @param {string} selector @returns {Step[]} */
export function parseSelector(selector) {
  const reader = new Reader(selector);
  const steps = [];
  reader.take(/\s*/y);
  do {
    const start = reader.at;
    const step = reader.step(!steps.length);
    steps.push({ ...step, source: selector.slice(start, reader.at).trim() });
  } while (reader.take(/>>(?!>)/y));
  if (reader.at < selector.length) reader.fail('expected ">>" or the end');
  return steps;
}
