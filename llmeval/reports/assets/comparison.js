// A comparison's page: its findings, and each broken or fixed case with its replies side by side.

import { drawCards } from "./blocks.js";
import { drawStretch, stretches } from "./difference.js";
import { badge, el, redraw, setTitle } from "./dom.js";
import { toneOf } from "./entry.js";
import { listing } from "./listing.js";
import { loaded } from "./loading.js";
import { folded, inputs, reasons, transcript, turn } from "./tries.js";

/** The first try that came out as its case did. @param {Cell} cell */
function typical({ tries = [], verdict }) {
  return tries.find(({ status }) => status === verdict) ?? tries.at(0);
}

/** Between long replies that have little in common, marks would only be noise. @param {string} first @param {string} second */
function differences(first, second) {
  const found = stretches(first, second);
  const size = Math.max(first.length, second.length);
  const shared = found.reduce((sum, { tag, text }) => sum + (tag === "span" ? text.length : 0), 0);
  const isMarked = size < 80 || shared > 0.6 * size;
  return ["ins", "del"].map((foreign) =>
    found.filter(({ tag }) => tag !== foreign).map((stretch) => (isMarked ? drawStretch(stretch) : stretch.text)),
  );
}

/** @param {Change} change */
function drawChange(change) {
  const { kind, sides, variants } = change;
  const tries = sides.map(typical);
  const marked = differences(tries[0]?.reply ?? "", tries[1]?.reply ?? "");
  const columns = sides.map((cell, side) => {
    const attempt = tries[side];
    const name = `${side ? "After" : "Before"}${variants[0] === variants[1] ? "" : `: ${variants[side]}`}`;
    const whole = folded("Prompt, steps and all tries");
    whole.addEventListener("toggle", () => whole.lastElementChild?.append(transcript(change, cell)), { once: true });
    return el(
      "div",
      { class: "stack" },
      el("div", { class: "row" }, el("h3", {}, name), el("span", { class: `marks ${toneOf(cell)}` }, cell.marks)),
      attempt && reasons(attempt),
      attempt?.reply !== undefined && el("pre", { class: "said" }, marked[side]),
      whole,
    );
  });
  return el(
    "article",
    { class: "change stack" },
    el(
      "div",
      { class: "row" },
      badge(kind.toUpperCase(), kind === "fixed" ? "pass" : "fail"),
      el("strong", {}, change.name),
      change.tags.map((tag) => badge(tag, "muted")),
      variants[0] === variants[1] && el("span", { class: "muted" }, variants[0]),
    ),
    inputs(change),
    change.expected !== null && turn("expected", change.expected, { class: "input" }),
    el("div", { class: "sides" }, columns),
  );
}

/**
 * @param {() => Promise<Answer & {title: string, blocks: Block[]}>} load
 * @param {(query: Query) => Promise<Found<Change>>} changes
 * @returns {View}
 */
export function comparisonView(load, changes) {
  const [findings, body] = [el("div", { class: "part" }), el("div", { class: "part" })];
  const list = listing({
    heading: "Cases that changed",
    hint: "",
    filters: { all: "All", broken: "Broken", fixed: "Fixed" },
    body,
    load: changes,
    draw: (rows) => redraw(body, rows.map(drawChange)),
  });
  const page = loaded(
    () => null,
    load,
    el("div", { class: "part" }, findings, list.node),
    ({ title, blocks }) => {
      setTitle(title);
      redraw(findings, drawCards(blocks));
    },
  );

  function update() {
    page.update();
    list.update();
  }

  return { node: page.node, update };
}
