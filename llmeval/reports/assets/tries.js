// A case's prompt and tries as one transcript: why each try came out as it did, then what was said.

import { drawStretch, stretches } from "./difference.js";
import { badge, button, count, el } from "./dom.js";

const MARKS = { pass: "✓", fail: "✗", error: "!", ungraded: "○", missing: "·" };
const TRIES_AT_ONCE = 50;
const LONG = 1500; // characters of a system prompt, beyond which it is folded away

/** @param {Child} label @param {Child} content */
export function labelled(label, content) {
  return el("div", { class: "stack" }, el("h3", {}, label), el("pre", {}, content));
}

/** @param {string} label @param {Child[]} content */
export function folded(label, ...content) {
  return el("details", {}, el("summary", {}, label), el("div", { class: "stack" }, content));
}

/**
 * One speaker's turn. The name stands outside the text, so no text can pass for another turn.
 * @param {string} speaker @param {Child} text @param {Attributes} attributes
 */
export function turn(speaker, text, attributes = {}) {
  let said = /** @type {HTMLElement} */ (el("pre", attributes, text));
  if (speaker === "system" && typeof text === "string" && text.length > LONG) {
    said = folded(`${count(text.length)} characters`, said);
  }
  return el("div", { class: "turn", "data-speaker": speaker }, el("h3", {}, speaker), said);
}

/** @param {Passage[] | undefined} passages */
export function turns(passages = []) {
  return passages.map(([speaker, text]) => turn(speaker, text));
}

/** @param {Score} score @returns {HTMLElement} */
export function drawScore(score) {
  return el(
    "div",
    { class: `score ${score.status}` },
    el("span", { class: "mark", role: "img", "aria-label": score.status }, `${MARKS[score.status]} `),
    el("strong", {}, score.name),
    score.value && [" ", el("bdi", {}, score.value)],
    score.skip && [" ", badge("not gating", "muted")],
    score.reason && ["  ", el("bdi", { class: "reason" }, score.reason)],
    (score.parts ?? []).map(drawScore),
  );
}

/** What went wrong, before what went right. @param {Try} attempt */
export function reasons({ error, scores }) {
  const sorted = scores.toSorted((a, b) => Number(a.status === "pass") - Number(b.status === "pass"));
  return [error && el("p", { class: "inconclusive" }, error), sorted.map(drawScore)];
}

/** @param {string} expected @param {string} reply */
function difference(expected, reply) {
  const key = ["Difference from expected: ", el("del", {}, "missing"), " ", el("ins", {}, "extra")];
  return labelled(key, stretches(expected, reply).map(drawStretch));
}

/** @param {Try} attempt @param {string | null} expected @param {Child} actions */
function drawTry(attempt, expected, actions) {
  const { number, status, reply } = attempt;
  return el(
    "div",
    { class: "try stack" },
    el(
      "div",
      { class: "row" },
      el("strong", {}, `Try ${number}`),
      badge(status === "missing" ? "not scored" : status, status),
      el("span", { class: "muted grow" }, attempt.facts),
      actions,
    ),
    reasons(attempt),
    turns(attempt.steps),
    attempt.reasoning && folded("Reasoning", el("pre", {}, attempt.reasoning)),
    reply !== undefined && turn("assistant", reply, { class: "reply" }),
    attempt.unequal && expected !== null && difference(expected, reply ?? ""),
    attempt.state && folded("State", el("pre", {}, attempt.state)),
  );
}

/**
 * @param {Try[]} tries @param {string | null} expected @param {(attempt: Try) => Child} actions
 * @returns {HTMLElement[]}
 */
function drawTries(tries, expected, actions) {
  const rest = tries.slice(TRIES_AT_ONCE);
  const more = button(`Show more (${count(rest.length)} left)`, () =>
    more.replaceWith(...drawTries(rest, expected, actions)),
  );
  const drawn = tries.slice(0, TRIES_AT_ONCE).map((attempt) => drawTry(attempt, expected, actions(attempt)));
  return rest.length ? [...drawn, more] : drawn;
}

/** @param {Case} asked */
export function inputs({ input }) {
  return input.map(([name, value]) => turn(name, value, { class: "input" }));
}

/** @param {Case} asked @param {Cell} cell @param {(attempt: Try) => Child} actions */
export function transcript(asked, { prompt = [], tries = [] }, actions = () => null) {
  // A prompt has the inputs in it already.
  const given = prompt.length ? asked.input.length > 0 && folded("Inputs", inputs(asked)) : inputs(asked);
  return el(
    "div",
    { class: "transcript stack" },
    turns(prompt),
    asked.expected !== null && turn("expected", asked.expected, { class: "input" }),
    given,
    tries.length ? drawTries(tries, asked.expected, actions) : el("p", { class: "muted" }, "No try was made."),
  );
}
