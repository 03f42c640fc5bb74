// Starts the application: shows the view that the address names, and keeps it up to date.

import { here, link, visit, whole } from "../../reports/assets/address.js";
import { el, part, redraw, startTheme } from "../../reports/assets/dom.js";
import { Unreachable } from "../../reports/assets/loading.js";
import { agreementView } from "./agreement.js";
import { compareView } from "./compare.js";
import { reviewView } from "./review.js";
import { runsView, storedRunView } from "./runs.js";
import { call, shareToken, takeToken } from "./server.js";

const PULSE = 1000; // milliseconds
const GONE = 'The server has stopped, so this page may be out of date. Start "llmeval view" again, and open its link.';
const TABS = { runs: "Runs", compare: "Compare", review: "Review", agreement: "Agreement" };

/** @param {string} tab @param {string[]} rest @param {Pulse} pulse */
function viewFor(tab, rest, pulse) {
  const run = whole(rest[0]);
  if (tab === "compare") return compareView(rest);
  if (tab === "review" && run) return reviewView(run);
  if (tab === "agreement" && run) return agreementView(run);
  return run ? storedRunView(run) : runsView(pulse.project);
}

/** The tabs stay with the run that is in view. @param {string} current @param {number | null} run */
function drawTabs(current, run) {
  const bar = part("#tabs");
  if (bar.dataset.shown === `${current} ${run}`) return;
  bar.dataset.shown = `${current} ${run}`;
  const tabs = Object.entries(TABS).map(([tab, text]) => {
    const href = link(tab === "review" || tab === "agreement" ? `/${tab}/${run}` : `/${tab}`);
    return (
      (run !== null || tab === "runs") && el("a", { href, "aria-current": tab === current, "data-key": tab }, text)
    );
  });
  redraw(bar, tabs);
}

export async function start() {
  startTheme();
  takeToken();
  await shareToken();
  const problem = el("p", { class: "problem", role: "alert", hidden: true });
  const stage = el("div", { class: "part" });
  redraw(part("main"), problem, stage);
  /** @type {Pulse | undefined} */
  let pulse;
  /** @type {{path: string, view: View} | undefined} */
  let shown;

  function follow() {
    if (takeToken()) return location.reload();
    if (!pulse) return;
    const { path } = here();
    if (path === "/") return visit(link(pulse.home), true);
    const [, tab, ...rest] = path.split("/");
    drawTabs(tab, whole(rest.at(-1)?.split(":")[0]) || pulse.latest);
    if (shown?.path !== path) {
      shown = { path, view: viewFor(tab, rest, pulse) };
      redraw(stage, shown.view.node);
      scrollTo(0, 0);
    }
    shown.view.update();
  }

  async function beat() {
    try {
      const answer = await call("pulse");
      const isNews = !problem.hidden || JSON.stringify(answer) !== JSON.stringify(pulse);
      pulse = answer;
      problem.hidden = true;
      if (isNews) follow();
    } catch (error) {
      const text = error instanceof Unreachable ? GONE : /** @type {Error} */ (error).message;
      if (problem.textContent !== text) redraw(problem, text);
      problem.hidden = false;
    }
    setTimeout(beat, problem.hidden ? PULSE : 3 * PULSE);
  }

  addEventListener("hashchange", follow);
  beat();
}
