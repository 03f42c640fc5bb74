// The list of runs with their trends, and one stored run.

import { link } from "../../reports/assets/address.js";
import { historyCard } from "../../reports/assets/charts.js";
import { badge, card, count, el, redraw, setTitle } from "../../reports/assets/dom.js";
import { opening } from "../../reports/assets/entry.js";
import { pager, pageWanted } from "../../reports/assets/listing.js";
import { loaded } from "../../reports/assets/loading.js";
import { runView } from "../../reports/assets/run.js";
import { call } from "./server.js";

/** @param {string} text @param {string} path */
function action(text, path, style = "button") {
  return el("a", { class: style, href: link(path), "data-key": path }, text);
}

/** @param {number[]} counts */
function shares(counts) {
  const tones = ["pass", "fail", "inconclusive"];
  const label = counts.map((number, index) => `${count(number)} ${tones[index]}`).join(", ");
  const parts = counts.map(
    (number, index) => number > 0 && el("span", { class: tones[index], style: { flexGrow: number } }),
  );
  return el("div", { role: "img", "aria-label": label, title: label }, parts);
}

/** @param {RunRow} run */
function drawRun({ id, verdict, word, progress, counts, ...run }) {
  const done = progress ? `, ${Math.floor((100 * progress[0]) / (progress[1] || 1))}%` : "";
  const state =
    run.state === "running" ? badge(`running${done}`, "accent") : badge(word ?? "counting…", verdict ?? "muted");
  return el(
    "tr",
    {},
    el("th", { scope: "row" }, action(`Run ${id}`, `/runs/${id}`, "")),
    el("td", {}, state),
    el("td", { class: "when" }, run.started, run.commit && [" ", el("code", {}, run.commit)]),
    el("td", { class: "what" }, el("span", { class: "clip", title: run.what }, run.what)),
    el("td", { class: "shares" }, counts && shares(counts)),
    el("td", { class: "number" }, run.cases),
    el("td", { class: "number" }, run.cost),
    el(
      "td",
      { class: "number" },
      run.before !== null && action(`Compare with ${run.before}`, `/compare/${run.before}/${id}`, "button small"),
    ),
  );
}

/** @param {string} project */
export function runsView(project) {
  setTitle(project);
  const node = el("div", { class: "part" });
  return loaded(
    pageWanted,
    (page) => call("runs", { page }),
    node,
    (found) => {
      if (!found.total) {
        const advice = el("p", { class: "muted" }, 'Start one with "llmeval run". It appears here as it goes.');
        return redraw(node, el("section", { class: "card finished" }, el("h2", {}, "No runs yet"), advice));
      }
      const names = ["Run", "Verdict", "Started", "What", "", "Cases passed", "Cost of replies", ""];
      const head = el(
        "tr",
        {},
        names.map((name, index) => el("th", { class: index > 4 && "number" }, name)),
      );
      const table = el("table", { class: "runs" }, el("thead", {}, head), el("tbody", {}, found.rows.map(drawRun)));
      const pages = pager({ ...found, page: pageWanted() });
      redraw(
        node,
        historyCard(found.trends, found.runs),
        card("Runs", el("div", { class: "scroll" }, table), pages && el("div", { class: "row" }, pages)),
      );
    },
  );
}

/** @param {Run} run */
function actions({ id, runs, variants }) {
  const before = runs.at(-2);
  const [best, second] = variants;
  return el(
    "div",
    { class: "row actions" },
    before !== undefined && action(`Compare with run ${before}`, `/compare/${before}/${id}`),
    second && action("Compare variants", `/compare/${id}:${second.number}/${id}:${best.number}`),
    action("Review replies", `/review/${id}`),
  );
}

/** @param {number} run */
export function storedRunView(run) {
  /** @type {Source} */
  const source = {
    cases: (query) => call("cases", { run, ...query }),
    case: (place) => call("case", { run, ...place }),
    history: (place) => call("case/history", { run, ...place }),
    reviewLink: (place, { number }) => link(`/review/${run}`, { try: `${opening(place).open}.${number}` }),
  };
  return runView(() => call("run", { run }), source, actions);
}
