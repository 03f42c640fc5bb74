// Starts a page that is one file: a run's report, a comparison, or any blocks.

import { drawCards } from "./blocks.js";
import { comparisonView } from "./comparison.js";
import { part, redraw, setTitle, startTheme } from "./dom.js";
import { embeddedCases, embeddedChanges } from "./embedded.js";
import { runView } from "./run.js";

/** @param {FileData} data */
export function start(data) {
  startTheme();
  if (data.kind === "blocks") {
    setTitle(data.title);
    redraw(part("main"), drawCards(data.blocks));
    return;
  }
  const view =
    data.kind === "run"
      ? runView(async () => data.run, embeddedCases(data))
      : comparisonView(async () => ({ title: data.title, blocks: data.blocks }), embeddedChanges(data));
  redraw(part("main"), view.node);
  addEventListener("hashchange", view.update);
  view.update();
}
