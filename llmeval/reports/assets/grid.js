// The grid of cases by variants.

import { go, param, whole } from "./address.js";
import { named } from "./charts.js";
import { badge, button, count, el, plural, redraw, select } from "./dom.js";
import { opening, toneOf } from "./entry.js";
import { listing } from "./listing.js";

const FILTERS = {
  all: "All",
  failed: "Failed",
  passed: "Passed",
  inconclusive: "Inconclusive",
  errors: "Errors",
  flaky: "Flaky",
  differ: "Variants differ",
};

/** @param {Row} row @param {Variant} variant */
function drawCell(row, { number, name }) {
  const cell = row.cells[number];
  if (!cell) return el("td", {}, Boolean(row.more) && el("span", { class: "muted" }, "…"));
  const address = opening({ variant: number, position: cell.position });
  const attributes = {
    class: `cell ${toneOf(cell)}`,
    tabindex: -1,
    "data-key": address.open,
    "aria-label": `${row.name}, ${name}: ${cell.skip ? "not gating" : cell.verdict}, ${cell.marks}`,
  };
  const texts = [el("span", { class: "clip" }, cell.marks), el("span", { class: "clip preview" }, cell.preview)];
  return el(
    "td",
    {},
    button(texts, () => go(address), attributes),
  );
}

/** @param {Row} row @param {Variant[]} columns */
function drawRow(row, columns) {
  const input = row.input.map(([, value]) => value.slice(0, 200)).join(" · ");
  const tags = row.tags.map((tag) => [" ", badge(tag, "muted")]);
  const more = row.more ? [" ", badge(`${plural(row.more, "more variant", "more variants")} inside`, "accent")] : null;
  const head = el("th", { scope: "row" }, el("div", {}, row.name, tags, more), el("div", {}, input));
  return el(
    "tr",
    {},
    head,
    columns.map((variant) => drawCell(row, variant)),
  );
}

/**
 * Left and right go through all cells in reading order. Up and down go to the nearest cell of the
 * next row, as a row may have none in this column.
 * @param {HTMLTableElement} table @param {KeyboardEvent} event
 */
function moveFocus(table, event) {
  const from = event.target;
  if (!(from instanceof HTMLButtonElement) || event.altKey || event.metaKey) return;
  const cells = Array.from(table.querySelectorAll("button"));
  const column = (/** @type {Element} */ cell) => cell.closest("td")?.cellIndex ?? 0;
  const distance = (/** @type {Element} */ cell) => Math.abs(column(cell) - column(from));
  const nearest = (/** @type {Element | null | undefined} */ row) =>
    Array.from(row?.querySelectorAll("button") ?? []).sort((a, b) => distance(a) - distance(b))[0];
  /** @type {Record<string, HTMLElement | undefined>} */
  const targets = {
    ArrowLeft: cells[cells.indexOf(from) - 1],
    ArrowRight: cells[cells.indexOf(from) + 1],
    ArrowUp: nearest(from.closest("tr")?.previousElementSibling),
    ArrowDown: nearest(from.closest("tr")?.nextElementSibling),
    Home: cells[0],
    End: cells.at(-1),
  };
  if (!Object.hasOwn(targets, event.key)) return;
  event.preventDefault();
  targets[event.key]?.focus();
}

/** @param {Found<Row>} found @param {Variant[]} variants */
function menus({ counts, tags = [] }, variants) {
  const show = param("show");
  /** @param {string} label @param {string} prefix @param {(rest: string) => string} word */
  const filterMenu = (label, prefix, word) => {
    const names = [...new Set([...Object.keys(counts), show])].filter((name) => name.startsWith(prefix)).sort();
    /** @type {[string, string][]} */
    const options = names.map((name) => [
      name,
      `${label} ${word(name.slice(prefix.length))} (${count(counts[name] ?? 0)})`,
    ]);
    return (
      names.length > 0 &&
      select(label, [["", `${label}…`], ...options], show, (value) => go({ show: value, page: null }))
    );
  };
  const nameOf = (/** @type {string} */ number) =>
    variants.find((each) => String(each.number) === number)?.name ?? number;
  /** @param {string} name @param {string} every @param {[string | number, string][]} options */
  const scopeMenu = (name, every, options) =>
    select(name, [["", every], ...options], param(name), (value) => go({ [name]: value, page: null }));
  return [
    filterMenu("Failed by", "metric:", (name) => name),
    filterMenu("Passed only by", "only:", nameOf),
    tags.length > 0 &&
      scopeMenu(
        "tag",
        "All tags",
        tags.map((tag) => [tag, tag]),
      ),
    variants.length > 1 &&
      scopeMenu(
        "variant",
        "All variants",
        variants.map((each) => [each.number, each.name]),
      ),
  ];
}

/** @param {Source} source @param {() => Run} run */
export function casesCard(source, run) {
  const table = el("table");
  table.addEventListener("keydown", (event) => moveFocus(table, event));
  // The grid is one stop for the Tab key.
  table.addEventListener("focusin", ({ target }) => {
    for (const cell of table.querySelectorAll("button")) cell.tabIndex = cell === target ? 0 : -1;
  });

  /** @param {Row[]} rows */
  function draw(rows) {
    const { variants } = run();
    const columns = variants.filter(({ number }) => rows.some((row) => row.cells[number]));
    const head = el(
      "tr",
      {},
      el("th", {}, "Case"),
      columns.map((each) => el("th", {}, named(each, variants))),
    );
    redraw(
      table,
      rows.length > 0 && el("thead", {}, head),
      el(
        "tbody",
        {},
        rows.map((row) => drawRow(row, columns)),
      ),
    );
    if (!table.querySelector("[tabindex='0']")) table.querySelector("button")?.setAttribute("tabindex", "0");
  }

  return listing({
    heading: "Cases",
    hint: "Open a cell to see its tries.",
    filters: FILTERS,
    body: el("div", { class: "cases scroll" }, table),
    load: source.cases,
    draw,
    more: () => ({ tag: param("tag"), variant: whole(param("variant")) }),
    tools: (found) => menus(found, run().variants),
  });
}
