// Keeps a part of the page in step with data that may be slow, or may change.

import { el, redraw } from "./dom.js";

const SOON = 250; // milliseconds

// A click is lost if its target is drawn again between the press and the release.
let isPressed = false;
for (const name of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) {
  addEventListener(name, (event) => {
    isPressed = /** @type {PointerEvent} */ (event).buttons > 0;
  });
}

/** The server could not be reached, so what is on the page is the best that there is. */
export class Unreachable extends Error {}

/**
 * A view that shows `content`, after `draw` has filled it with what `load` gives for `ask()`.
 * It draws only what has changed, and never an answer to a question that has been replaced.
 * @template Q @template {Answer} T
 * @param {() => Q} ask @param {(question: Q) => Promise<T>} load
 * @param {HTMLElement} content @param {(answer: T) => void} draw
 * @returns {View}
 */
export function loaded(ask, load, content, draw) {
  const note = el("p", { class: "muted", hidden: true });
  const node = el("div", { class: "part" }, note, content);
  let [drawn, answered] = ["", ""];
  let [isLoading, isWanted] = [false, false];
  let timer = 0;

  /** @param {string} text */
  function show(text, style = "") {
    redraw(note, text);
    note.className = style;
    note.hidden = !text;
    content.hidden = Boolean(text);
  }

  /** Returns whether there is more to come. @param {Q} question @param {string} asked */
  async function attempt(question, asked) {
    try {
      const answer = await load(question);
      if (JSON.stringify(ask()) !== asked || (isPressed && answered === asked)) return true;
      show(answer.waiting ? `${answer.waiting}…` : "", "waiting");
      if (answer.waiting) return true;
      const text = asked + JSON.stringify({ ...answer, again: false });
      if (text !== drawn) draw(answer);
      [drawn, answered] = [text, asked];
      return Boolean(answer.again);
    } catch (error) {
      if (!(error instanceof Unreachable && answered === asked)) {
        show(error instanceof Error ? error.message : String(error), "problem");
      }
      return false;
    }
  }

  async function update() {
    const question = ask();
    const asked = JSON.stringify(question);
    node.setAttribute("aria-busy", String(asked !== answered));
    isWanted = isLoading;
    if (isLoading) return;
    clearTimeout(timer);
    isLoading = true;
    const again = await attempt(question, asked);
    isLoading = false;
    if (!node.isConnected) return;
    if (isWanted) update();
    else {
      node.setAttribute("aria-busy", "false");
      if (again) timer = setTimeout(update, SOON);
    }
  }

  content.hidden = true;
  return { node, update };
}
