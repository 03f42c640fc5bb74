// Marks the words in which two texts differ.

import { el, escaped } from "./dom.js";

/** @typedef {{tag: "span" | "del" | "ins", text: string}} Stretch */

const MOST_PAIRS = 4_000_000;
// Scripts without spaces are compared a character at a time.
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{M}\p{N}]+|./gsu;

/**
 * Stretches of words that only the first text has (`del`), only the second (`ins`), or both.
 * @param {string} first @param {string} second
 */
export function stretches(first, second) {
  const [a, b] = [first, second].map((text) => Array.from(text.match(WORD) ?? []));
  const shortest = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shortest && a[head] === b[head]) head++;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  /** @type {Stretch[]} */
  const found = [];
  /** @param {Stretch["tag"]} tag @param {string} text */
  const add = (tag, text) => {
    const last = found.at(-1);
    if (last?.tag === tag) last.text += text;
    else if (text) found.push({ tag, text });
  };
  add("span", a.slice(0, head).join(""));
  align(a.slice(head, a.length - tail), b.slice(head, b.length - tail), add);
  add("span", a.slice(a.length - tail).join(""));
  return found;
}

/**
 * Walks along the longest common subsequence. Texts too long for that differ as a whole.
 * @param {string[]} a @param {string[]} b @param {(tag: Stretch["tag"], text: string) => void} add
 */
function align(a, b, add) {
  if (a.length * b.length > MOST_PAIRS) {
    add("del", a.join(""));
    add("ins", b.join(""));
    return;
  }
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      add("span", a[i++]);
      j++;
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) add("del", a[i++]);
    else add("ins", b[j++]);
  }
}

/** A difference that could not be seen is spelt out. @param {Stretch} stretch */
export function drawStretch({ tag, text }) {
  if (tag === "span" || /[^\s\p{Cf}]/u.test(text)) return el(tag, {}, text);
  const marks = /** @type {Record<string, string>} */ ({ " ": "·", "\t": "→", "\n": "↵\n" });
  return el(tag, {}, Array.from(text, (character) => marks[character] ?? escaped(character)).join(""));
}
