// The dialog that shows one case: under one variant in full, and beside it the others and other runs.

import { go, link, param, whole } from "./address.js";
import { named } from "./charts.js";
import { badge, button, el, redraw } from "./dom.js";
import { loaded } from "./loading.js";
import { transcript } from "./tries.js";

/** @param {Cell} cell */
export function toneOf(cell) {
  return cell.skip ? "muted" : cell.verdict;
}

/** The address of a case in a run: its variant's number, and its position. @param {Place} place */
export function opening({ variant, position }) {
  return { open: `${variant}.${position}` };
}

/** @returns {Place} */
function openPlace() {
  const [variant, position] = param("open").split(".").map(whole);
  return { variant, position: position ?? 0 };
}

/** @param {Child} name @param {Cell} cell */
function outcome(name, cell) {
  const marks = el("span", { class: `marks ${toneOf(cell)}` }, cell.marks);
  return [
    el("span", { class: "row" }, el("span", { class: "grow" }, name), marks),
    el("span", { class: "muted clip" }, cell.preview),
  ];
}

/** @param {string} command */
function copyable(command) {
  const code = el("code", {}, command);
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(command);
      redraw(copy, "Copied");
    } catch {
      getSelection()?.selectAllChildren(code);
      redraw(copy, "Press Ctrl-C");
    }
  });
  const head = el("div", { class: "row" }, el("h3", { class: "grow" }, "Run just this case"), copy);
  return el("div", { class: "stack rerun" }, head, code);
}

/** @param {NonNullable<Source["history"]>} history @param {() => Run} run */
function acrossRuns(history, run) {
  const node = el("div", { class: "stack outcomes", role: "group", "aria-label": "Across runs" });
  return loaded(openPlace, history, node, ({ rows }) => {
    const items = rows.map((cell) => {
      const attributes = { href: link(`/runs/${cell.run}`, opening(cell)), "aria-current": cell.run === run().id };
      return el("a", attributes, outcome([`Run ${cell.run} `, el("small", { class: "muted" }, cell.note)], cell));
    });
    redraw(node, rows.length > 1 && [el("h3", {}, "Across runs"), items]);
  });
}

/** The dialog is open while the address names a case. @param {Source} source @param {() => Run} run @returns {View} */
export function caseDialog(source, run) {
  const title = el("div", { class: "row grow" });
  const [work, others] = [el("div", { class: "stack" }), el("div", { class: "stack" })];
  const past = source.history && acrossRuns(source.history, run);
  const content = el("div", { class: "entry" }, work, el("aside", { class: "stack" }, others, past?.node));

  /** @param {Row} row */
  function draw(row) {
    const [place, { variants }] = [openPlace(), run()];
    const cell = row.cells[place.variant];
    const variant = variants.find(({ number }) => number === place.variant);
    node.setAttribute("aria-label", row.name);
    redraw(
      title,
      badge(cell.skip ? "NOT GATING" : cell.verdict.toUpperCase(), toneOf(cell)),
      el("h2", {}, row.name),
      row.tags.map((tag) => badge(tag, "muted")),
      el("p", { class: "muted" }, el("bdi", {}, variant?.name), ` · ${cell.marks}`),
    );
    const review = (/** @type {Try} */ attempt) =>
      attempt.reviewable &&
      source.reviewLink &&
      el("a", { class: "button small", href: source.reviewLink(place, attempt) }, "Review");
    redraw(work, transcript(row, cell, review));
    const choices = variants.flatMap((each) => {
      const other = row.cells[each.number];
      if (!other) return [];
      const choose = () => go(opening({ variant: each.number, position: other.position }), true);
      return button(outcome(named(each, variants), other), choose, {
        "aria-current": each === variant,
        "data-key": each.number,
      });
    });
    const group = { class: "stack outcomes", role: "group", "aria-label": "Across variants" };
    redraw(
      others,
      variant?.rerun && copyable(`llmeval ${variant.rerun} ${row.rerun}`),
      choices.length > 1 && el("div", group, el("h3", {}, "Across variants"), choices),
    );
  }

  const body = loaded(openPlace, source.case, content, draw);
  const close = () => go({ open: null });
  /** @type {HTMLDialogElement} */
  const node = el(
    "dialog",
    {
      close: () => node.isConnected && !node.open && param("open") && close(),
      click: (/** @type {MouseEvent} */ { target }) => target === node && close(),
    },
    el("header", { class: "row" }, title, button("Close", close)),
    body.node,
  );

  function update() {
    if (!param("open")) return node.close();
    if (!node.open) {
      node.showModal();
    }
    body.update();
    past?.update();
  }

  return { node, update };
}
