// The parts of the review page.

import { badge, button, card, count, el, meter } from "../../reports/assets/dom.js";
import { folded, turn, turns } from "../../reports/assets/tries.js";
import { steps } from "./scoring.js";

/**
 * @typedef {object} Actions
 * @property {(where: {key?: string, reviewed?: boolean, start?: number}) => void} open
 * @property {(step: number) => void} move
 * @property {(changes: Partial<Form>) => void} change
 * @property {() => void} save
 * @property {() => void} accept
 * @property {() => void} suggest
 * @property {() => void} cancel
 * @property {() => void} withdraw
 */

/** @type {Record<string, string>} */
const ORIGINS = { import: "imported", accepted: "accepted suggestion", corrected: "corrected suggestion" };

/**
 * A button that ignores the second click of a double click, which would land on another reply.
 * @param {Child} text @param {() => void} action @param {Attributes} attributes
 */
function once(text, action, attributes = {}) {
  return button(text, (/** @type {MouseEvent} */ { detail }) => detail < 2 && action(), attributes);
}

/** @param {QueueView} queue */
export function progressParts({ done, total, sample }) {
  return [
    el("span", { id: "count" }, `${count(done)} of ${count(total)} reviewed`),
    meter(done, total),
    sample[1] > 0 && badge(`random sample: ${sample[0]} of ${sample[1]}`, "accent"),
  ];
}

/** @param {QueueView} queue @param {Actions} actions */
export function queueCard(queue, { open }) {
  const { list, reviewed, start, size } = queue;
  /** @param {string} text @param {number} number @param {boolean} wanted */
  const tab = (text, number, wanted) =>
    button(`${text} ${count(number)}`, () => open({ reviewed: wanted }), { "aria-pressed": reviewed === wanted });
  const rows = list.map(({ key, case: name, start: words, mark }) => {
    const tone = reviewed || mark === "random sample" ? "accent" : "inconclusive";
    const head = el("span", { class: "row" }, el("span", { class: "grow clip" }, name), mark && badge(mark, tone));
    const texts = [head, el("span", { class: "muted clip" }, words || "(empty)")];
    return button(texts, () => open({ key }), { "aria-current": key === queue.item?.key });
  });
  /** @param {string} text @param {number} to */
  const page = (text, to) => button(text, () => open({ reviewed, start: to }), { disabled: to < 0 || to >= size });
  return el(
    "aside",
    { class: "card queue" },
    el("div", { class: "row" }, tab("Pending", queue.total - queue.done, false), tab("Reviewed", queue.done, true)),
    el("nav", { "aria-label": "Replies" }, rows),
    size > rows.length && el("div", { class: "row" }, page("Earlier", start - 1), page("Later", start + rows.length)),
  );
}

/** @param {Review} review @param {string} caption */
function given({ label, comment }, caption) {
  const texts = el("div", {}, el("p", { class: "muted caption" }, caption), el("p", { class: "comment" }, comment));
  return el("div", { class: "given" }, badge(label, "accent"), texts);
}

/** @param {Item} item */
export function exchangeCard(item) {
  const images = item.images.map(({ file, url }) =>
    url
      ? el("img", { src: url, alt: file, title: file })
      : el("p", { class: "muted" }, `${file} has changed or gone since the run.`),
  );
  return card(
    null,
    el(
      "div",
      { class: "row" },
      el("h2", { class: "grow" }, `Case ${item.case}`),
      item.sampled && badge("random sample", "accent"),
      el("span", { class: "muted" }, item.authors?.join(", ") ?? "Model hidden"),
    ),
    el("div", { id: "prompt", class: "stack asked", tabindex: 0 }, turns(item.prompt)),
    images.length > 0 && el("div", { class: "row images" }, images),
    turn("assistant", item.reply, { id: "reply", class: "reply" }),
    item.expected !== null && folded("Expected", el("pre", {}, item.expected)),
  );
}

/** @param {Scale} scale */
function keyHints(scale) {
  const scores = steps(scale);
  /** @param {string[]} keys @param {string} text */
  const hint = (keys, text) =>
    el(
      "span",
      {},
      keys.map((name) => [el("kbd", {}, name), " "]),
      text,
    );
  return el(
    "div",
    { class: "keys" },
    scores.length > 0 && hint(scale.binary ? ["F", "P"] : [scale.name], "score"),
    hint(["Enter"], "save"),
    hint(["C"], "comment"),
    hint(["S"], "suggest"),
    hint(["A"], "accept"),
    hint(["J", "K"], "next, previous"),
  );
}

/** @param {QueueView} queue @param {Item} item @param {Form} form @param {Actions} actions */
export function formCard({ scale, rubrics, place, size }, { own }, form, { change, save, move, withdraw }) {
  const { min, max, binary } = scale;
  const scores = steps(scale).map((score) =>
    once({ fail: "Fail", pass: "Pass" }[score] ?? score, () => change({ score }), { value: score }),
  );
  const number = el("input", { type: "number", step: "any", min, max, value: form.score, "aria-label": "Score" });
  number.addEventListener("input", () => change({ score: number.value }));
  const comment = el("textarea", { rows: 2, placeholder: "Comment (optional)", "aria-label": "Comment" });
  comment.addEventListener("input", () => change({ comment: comment.value }));
  comment.value = form.comment;
  const kept =
    own &&
    own.scale !== scale.name &&
    `Your score of ${own.label} on the scale ${own.scale} stays, unless you choose a new one.`;
  return card(
    null,
    rubrics.map((rubric) => el("p", { class: "muted" }, `The judge was asked: ${rubric}`)),
    kept && el("p", {}, kept),
    el(
      "div",
      { class: "row" },
      el("div", { class: "row scores", role: "group", "aria-label": "Score" }, scores.length ? scores : number),
      el("span", { class: "muted grow" }, !binary && `${min} is worst, ${max} is best`),
    ),
    comment,
    el(
      "div",
      { class: "row" },
      once(own ? "Save correction" : "Save and next", save, { id: "save", class: "primary" }),
      button("Previous", () => move(-1), { disabled: place <= 0 }),
      button("Skip", () => move(1), { disabled: place + 1 >= size }),
      own && once("Withdraw", withdraw),
    ),
    keyHints(scale),
  );
}

/** @param {QueueView} queue @param {Item} item @param {Actions} actions */
export function suggestionCard({ drafting }, item, { suggest, accept, cancel }) {
  const { suggestion, source } = item;
  if (drafting) {
    const which = drafting.key === item.key ? "" : " about another reply";
    const text = `Asking the judge${which}. Answers so far: ${count(drafting.calls)}.`;
    const why = el(
      "p",
      { class: "muted" },
      "The first time, it also scores replies that you have reviewed, to learn how strict you are.",
    );
    if (!suggestion)
      return el("section", { class: "card offer" }, el("p", { class: "live" }, text), why, once("Cancel", cancel));
  }
  if (!suggestion) {
    const about = item.ready
      ? `There is a suggestion from ${source}. A score that you give without seeing it counts as your own.`
      : "A model drafts a score and a comment from your earlier reviews. The first may take a while.";
    const text = el("p", { class: item.failure ? "fail" : "muted" }, item.failure ?? about);
    return (
      item.suggestible &&
      el(
        "section",
        { class: "card offer" },
        text,
        once(item.ready ? "Show the suggestion" : "Suggest a review", suggest),
      )
    );
  }
  const { label, comment, judge, raw, note, examples } = suggestion;
  const from = el("span", { class: "grow" }, badge(`Suggested by ${source}`, "accent"));
  return el(
    "section",
    { class: "card suggestion" },
    el("div", { class: "row" }, el("strong", {}, label), from, once("Accept", accept)),
    el("p", { class: "comment" }, comment),
    el("p", { class: "muted" }, `${note} On its own, ${judge ?? "the judge"} gave ${raw}.`),
    examples.length > 0 &&
      folded(
        `Your reviews that it drew on (${examples.length})`,
        examples.map((each) => given(each, `${each.case}: ${each.reply}`)),
      ),
  );
}

/** @param {Item} item */
export function historyCard({ entries, own }) {
  const rows = entries.map((each) => {
    const state = each.time === own?.time ? "Current" : "Earlier";
    return given(
      each,
      [state, new Date(each.time).toLocaleString(), each.scale, ORIGINS[each.origin]].filter(Boolean).join(" · "),
    );
  });
  return rows.length > 0 && card("Your review", el("div", {}, rows));
}
