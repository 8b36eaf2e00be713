// Watches a field just after input, since a page may put its value back from a frame or a timer.
// A document numbers its timers and frames in turn, whoever asks for them. So a gap in the numbers tells that the page
// has asked for one, and only then is there anything to wait for.

import { asked, nextFrame, pause } from "./base.js";

const WATCH_MS = 100;

/** @type {{before: ReturnType<typeof pagesCounts>, verdict?: () => object} | null} */
let watched = null;

function pagesCounts() {
  const [timer, frame] = [setTimeout(() => {}), requestAnimationFrame(() => {})];
  clearTimeout(timer);
  cancelAnimationFrame(frame);
  return { timers: Number(timer) - ++asked.timers, frames: frame - ++asked.frames };
}

/**
 * Call just before the input. With no verdict, only a frame that the page asks for is waited for.
 * @param {() => object} [verdict] What to say of the field afterwards.
 */
export function watchInput(verdict) {
  watched = { before: pagesCounts(), verdict };
}

/** The verdict on the field that is being watched, if one is. */
export async function finishWatching() {
  if (!watched) return {};
  const { before, verdict } = watched;
  watched = null;
  const after = pagesCounts();
  const timers = !verdict || after.timers === before.timers ? null : pause(WATCH_MS);
  if (after.frames !== before.frames) {
    await nextFrame();
    await pause(0);
  }
  if (!verdict) return {};
  // The two waits overlap, unless the page has set a timer from its frame.
  await (pagesCounts().timers === after.timers ? timers : pause(WATCH_MS));
  return verdict();
}
