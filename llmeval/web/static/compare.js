// Any two runs or variants, compared. The address names them as the command does: /compare/3/7:2.

import { link, visit, whole } from "../../reports/assets/address.js";
import { comparisonView } from "../../reports/assets/comparison.js";
import { button, el, redraw, select, setTitle } from "../../reports/assets/dom.js";
import { loaded } from "../../reports/assets/loading.js";
import { call } from "./server.js";

/** @typedef {[run: number, variant: number]} Side */

// Another choice is another page, where the control that made it gets the focus back.
let lastUsed = "";

/** @param {Side[]} sides */
function show(sides, replace = false) {
  lastUsed = document.activeElement?.getAttribute("data-key") ?? "";
  visit(link(`/compare/${sides.map(([run, variant]) => (variant ? `${run}:${variant}` : run)).join("/")}`), replace);
}

/** @param {string} label @param {Side} side @param {Sides["runs"]} runs @param {(side: Side) => void} choose */
function picker(label, [run, variant], runs, choose) {
  const variants = runs.find(({ id }) => id === run)?.variants ?? [];
  /** @type {[number, string][]} */
  const options = variants.map((name, index) => [index + 1, name]);
  const menus = [
    select(
      `${label}: run`,
      runs.map(({ id, title }) => [id, title]),
      run,
      (id) => choose([whole(id), 0]),
    ),
    select(`${label}: variant`, [[0, "All variants"], ...options], variant, (number) => choose([run, whole(number)])),
  ];
  return el("div", { class: "stack" }, el("h3", {}, label), el("div", { class: "row" }, menus));
}

/** The last two runs, or else the first two variants of the only one. @param {Sides["runs"]} runs */
function showLatest([last, previous]) {
  if (previous)
    show(
      [
        [previous.id, 0],
        [last.id, 0],
      ],
      true,
    );
  else if (last?.variants[1])
    show(
      [
        [last.id, 1],
        [last.id, 2],
      ],
      true,
    );
}

/** @param {string[]} names @returns {View} */
export function compareView(names) {
  setTitle("Compare");
  const [before, after] = names.map((name) => /** @type {Side} */ ([0, 1].map((at) => whole(name.split(":")[at]))));
  const bar = el("section", { class: "card picker" });
  const choice = loaded(
    () => null,
    () => call("sides"),
    bar,
    ({ runs }) => {
      if (!after) {
        redraw(bar, el("p", { class: "muted" }, "A comparison needs two runs, or a run with two variants."));
        if (bar.isConnected) showLatest(runs);
        return;
      }
      redraw(
        bar,
        picker("Before", before, runs, (side) => show([side, after])),
        button("Swap", () => show([after, before]), { "data-key": "swap" }),
        picker("After", after, runs, (side) => show([before, side])),
      );
      const control = bar.querySelector(`[data-key="${CSS.escape(lastUsed)}"]`);
      if (control instanceof HTMLElement) control.focus();
      lastUsed = "";
    },
  );
  if (!after) return choice;
  const result = comparisonView(
    () => call("comparison", { before, after }),
    (query) => call("changes", { before, after, ...query }),
  );

  function update() {
    choice.update();
    result.update();
  }

  return { node: el("div", { class: "part" }, choice.node, result.node), update };
}
