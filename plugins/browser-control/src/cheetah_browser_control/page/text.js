// The text that a person sees, and the elements that hold a piece of it.

import { drawnParent, is, lineage, oneLine, remembered, rootOf, shadowRoots, walk } from "./base.js";
import { isSecret, veiled } from "./secret.js";
import { isDrawn, rangeOf } from "./visible.js";

/** A text node, or a button whose text is its value. @typedef {Text | HTMLInputElement} Piece */

const INPUT_BUTTONS = "input:is([type=button], [type=reset], [type=submit])";

/** @param {Piece} piece */
function wordsOf(piece) {
  return oneLine(piece instanceof Text ? piece.data : piece.value);
}

/** Those that have words, visible or not, in order. @param {Element} scope */
export function piecesIn(scope) {
  /** @type {Piece[]} */
  const pieces = [];
  const take = (/** @type {Node} */ node) => {
    if (node instanceof Text ? /\S/.test(node.data) : node instanceof HTMLInputElement && is(node, INPUT_BUTTONS)) pieces.push(/** @type {Piece} */ (node));
    return true;
  };
  if (rootOf(scope) !== document || shadowRoots(scope).length) walk(scope, take);
  else {
    // With no slots to follow, the browser's own walk does, and is several times as fast.
    const walker = document.createTreeWalker(scope, NodeFilter.SHOW_TEXT | (scope.querySelector(INPUT_BUTTONS) ? NodeFilter.SHOW_ELEMENT : 0));
    for (let /** @type {Node | null} */ node = scope; node; node = walker.nextNode()) take(node);
  }
  return pieces;
}

/** Whether a person reads two pieces as parts of one word, as when a search marks its first letters. @param {Piece} one @param {Piece} next */
export function runsOn(one, next) {
  if (!(one instanceof Text && next instanceof Text) || /\s$/.test(one.data) || /^\s/.test(next.data)) return false;
  const last = [...rangeOf(one).getClientRects()].at(-1);
  const [first] = rangeOf(next).getClientRects();
  if (!last || !first || Math.abs(last.bottom - first.bottom) > 2) return false;
  return Math.min(Math.abs(first.left - last.right), Math.abs(last.left - first.right)) < 1;
}

/** What a field holds is its value, and no text of the page. */
export const pieceShows = remembered((/** @type {Piece} */ piece) => {
  const parent = drawnParent(piece);
  const folded = parent && is(parent, "textarea, details:not([open])");
  return !folded && isDrawn(piece) && !(parent && is(parent, ":read-write") && lineage(parent).some(isSecret));
});

/** @type {(element: Element) => string} */
export const visibleText = remembered((element) =>
  piecesIn(element)
    .filter(pieceShows)
    .map((piece, index, all) => (index && !runsOn(all[index - 1], piece) ? " " : "") + wordsOf(piece))
    .join(""),
);

/** @param {Piece} piece */
export function holderOf(piece) {
  const holder = piece instanceof Text ? drawnParent(piece) : piece;
  // Slotted text belongs to the element that the page wrote it in.
  return /** @type {Element} */ (holder && is(holder, "slot") ? (piece.parentElement ?? holder) : holder);
}

/**
 * The innermost element round each place where the visible text holds `wanted`, in any case.
 * Asking whether text shows is slow, so only the pieces where it could begin are asked about.
 * @param {Element} scope @param {string} wanted
 */
export function holdersOf(scope, wanted) {
  const needle = wanted.toLowerCase();
  const pieces = piecesIn(scope);
  const words = pieces.map((piece) => veiled(wordsOf(piece), wanted).toLowerCase());
  /** @type {Set<Element>} */
  const holders = new Set();

  /** The piece in which `rest` ends, if it follows the one at `index`. @param {number} index @param {string} rest */
  const follow = (index, rest) => {
    for (let next = index + 1; next < pieces.length; next++) {
      const [text, tail] = [words[next], rest.trimStart()];
      const fits = text.startsWith(tail) || tail.startsWith(text);
      if (!text || !pieceShows(pieces[next])) continue;
      if (!fits || runsOn(pieces[index], pieces[next]) !== (tail === rest)) return null;
      if (text.length >= tail.length) return pieces[next];
      [index, rest] = [next, tail.slice(text.length)];
    }
    return null;
  };

  /** The last piece that could carry on with `rest`. @type {(rest: string) => number} */
  const lastToFit = remembered((rest) => words.findLastIndex((text) => text && (text.startsWith(rest) || rest.startsWith(text))));

  words.forEach((text, index) => {
    const piece = pieces[index];
    if (text.includes(needle)) return pieceShows(piece) && holders.add(holderOf(piece));
    for (let at = text.indexOf(needle[0], text.length - needle.length + 1); at >= 0; at = text.indexOf(needle[0], at + 1)) {
      const rest = needle.slice(text.length - at);
      const last = needle.startsWith(text.slice(at)) && lastToFit(rest.trimStart()) > index && pieceShows(piece) && follow(index, rest);
      if (!last) continue;
      const around = new Set(lineage(holderOf(last)));
      holders.add(lineage(holderOf(piece)).find((each) => around.has(each)) ?? scope);
    }
  });
  return [...holders];
}
