// A run's page.

import { drawBlock, drawCards } from "./blocks.js";
import { costCard, historyCard, rankingCard } from "./charts.js";
import { count, el, meter, plural, redraw, setTitle } from "./dom.js";
import { caseDialog } from "./entry.js";
import { casesCard } from "./grid.js";
import { loaded } from "./loading.js";

/** @param {[number, number]} progress */
export function progressBar([done, total]) {
  const text = el("span", { class: "live" }, `Running: ${count(done)} of ${plural(total, "try", "tries")}`);
  return el("div", { class: "progress" }, text, meter(done, total));
}

/** @param {() => Promise<Run>} load @param {Source} source @param {(run: Run) => Child} actions @returns {View} */
export function runView(load, source, actions = () => null) {
  /** @type {Run | undefined} */
  let run;
  const current = () => /** @type {Run} */ (run);
  const [top, bottom] = [el("div", { class: "part" }), el("div")];
  const [cases, dialog] = [casesCard(source, current), caseDialog(source, current)];
  const content = el("div", { class: "part" }, top, cases.node, bottom);

  function updateCases() {
    cases.update();
    dialog.update();
  }

  const page = loaded(
    () => null,
    load,
    content,
    (answer) => {
      const isFirst = !run;
      run = answer;
      const { verdict, variants, progress } = run;
      const tone = verdict[0].type === "Banner" ? verdict[0].tone : "";
      setTitle(run.title);
      redraw(
        top,
        el(
          "section",
          { class: `card verdict ${tone}` },
          verdict.map(drawBlock),
          progress && progressBar(progress),
          actions(run),
        ),
        rankingCard(run),
        drawCards(run.errors),
        el("div", { class: "columns" }, costCard(variants), historyCard(variants, run.runs)),
      );
      bottom.className = variants.some(({ name }) => name.length > 24) ? "stacked wide" : "stacked";
      redraw(bottom, drawCards(run.blocks));
      if (isFirst) updateCases();
    },
  );

  function update() {
    page.update();
    if (run) updateCases();
  }

  return { node: el("div", { class: "part" }, page.node, dialog.node), update };
}
