// The page script's entry points. It holds no policy: it only declines to work on a site that the agent has not approved.

import { Fault } from "./base.js";
import { editing } from "./edit.js";
import { explaining } from "./explain.js";
import { findVisible } from "./find.js";
import { pointing } from "./point.js";
import { reading } from "./read.js";
import { scrolling } from "./scroll.js";
import { knowSecrets } from "./secret.js";
import { outlining } from "./snapshot.js";
import { uploading } from "./upload.js";

/** @type {Element | null} */
let frame = null;

// The banner is a style sheet and no element, so neither the DOM nor the text shows it and it takes no clicks.
// The extension finds it by its custom property, to take it down when it lets go of the tab.
const bannerSheet = new CSSStyleSheet();
/** @type {string | null} */
let bannerText = null;

/** @param {string | null} text */
function showBanner(text) {
  if (text === bannerText && (!text || document.adoptedStyleSheets.includes(bannerSheet))) return;
  bannerText = text;
  const others = document.adoptedStyleSheets.filter((sheet) => sheet !== bannerSheet);
  bannerSheet.replaceSync(`:root::after {
    --cheetah-banner: 1; all: initial !important; content: "${CSS.escape(text ?? "")}" !important;
    position: fixed !important; inset: 0 0 auto !important; z-index: 2147483647 !important;
    padding: 6px !important; background: #ffc233 !important; color: #1a1a1a !important;
    font: 600 13px/16px system-ui, sans-serif !important; text-align: center !important;
    pointer-events: none !important;
  }`);
  document.adoptedStyleSheets = text ? [...others, bannerSheet] : others;
}

/** Whose content this is: an origin, or else the kind of address. */
function site() {
  if (/^https?:$/.test(location.protocol)) return location.origin;
  return /^https?:/.test(self.origin) ? self.origin : location.protocol;
}

/** @type {Record<string, (params: any) => object | Promise<object>>} */
export const operations = {
  ...reading,
  ...explaining,
  ...editing,
  ...uploading,
  ...scrolling,
  ...pointing,
  ...outlining,

  /** @param {{selector: string}} params */
  choose_frame({ selector }) {
    frame = findVisible(selector);
    if (!frame.matches("iframe, frame")) throw new Fault("frame_not_found", `${JSON.stringify(selector)} is not a frame`);
    return { src: /** @type {HTMLIFrameElement} */ (frame).src };
  },
};

/** The element that `choose_frame` last found, for the driver to enter. */
export function chosenFrame() {
  return frame;
}

/** @typedef {{operation: string, params: object, sites: string[], banner: string | null, secrets?: [string, string][]}} Order */

/** The reply to the latest request. @type {Promise<object>} */
let latest = Promise.resolve({});

/** Run one operation. The reply has `value`, `error`, or the `site` that is not among `sites`. @param {Order} request */
export function handle(request) {
  return (latest = perform(request));
}

/** Run one that was sent right behind another, once that has succeeded. @param {Order} request */
export async function handleNext(request) {
  return "value" in (await latest) ? perform(request) : {};
}

/** @param {Order} request */
async function perform({ operation, params, sites, banner, secrets = [] }) {
  if (!sites.includes(site())) return { site: site() };
  try {
    showBanner(banner);
    knowSecrets(secrets);
    return { value: await operations[operation](params) };
  } catch (error) {
    if (error instanceof Fault) return { error: { code: error.code, message: error.message } };
    return { error: { code: "page_error", message: `the page made ${operation} fail: ${error}` } };
  }
}
