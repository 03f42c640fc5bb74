// How far metrics and reviewers agree on a run's replies.

import { go, param } from "../../reports/assets/address.js";
import { drawCards } from "../../reports/assets/blocks.js";
import { card, el, redraw, setTitle } from "../../reports/assets/dom.js";
import { loaded } from "../../reports/assets/loading.js";
import { call } from "./server.js";

/** @param {number} run @returns {View} */
export function agreementView(run) {
  setTitle(`Agreement on run ${run}`);
  const field = el("input", { type: "number", step: "any", change: () => go({ pass_at: field.value }) });
  const findings = el("div", { class: "part" });
  const ask = () => ({ run, pass_at: param("pass_at") ? Number(param("pass_at")) : null });
  const result = loaded(
    ask,
    (question) => call("agreement", question),
    findings,
    ({ blocks, advice }) =>
      redraw(findings, advice ? card(null, el("p", { class: "muted" }, advice)) : drawCards(blocks)),
  );
  const label = el("label", { class: "row pass-at" }, "People's lowest score that passes (--pass-at)", field);

  function update() {
    if (document.activeElement !== field) field.value = param("pass_at");
    result.update();
  }

  return { node: el("div", { class: "part" }, label, result.node), update };
}
