// A list that is searched, filtered and paged, with all of that in the address.

import { go, param, whole } from "./address.js";
import { button, card, count, el, redraw } from "./dom.js";
import { loaded } from "./loading.js";

/** @param {Found<unknown>} found @param {string} hint */
function describe({ total, page, size, rows, searched = 1 }, hint) {
  const range = `${count(page * size + 1)} to ${count(page * size + rows.length)} of ${count(total)}`;
  if (searched < 1) return `Searching, ${Math.floor(searched * 100)}% done. ${total ? `${range} so far.` : ""}`;
  return total ? `${range}. ${hint}`.trim() : "No case matches.";
}

/** Buttons for the pages before and after, if there are any. @param {{page: number, size: number, total: number}} found */
export function pager({ page, size, total }) {
  /** @param {string} text @param {number} to */
  const turn = (text, to) =>
    button(text, () => go({ page: to && to + 1 }), { "data-key": text, disabled: to < 0 || to * size >= total });
  return total > size && [turn("Previous", page - 1), turn("Next", page + 1)];
}

/** The page in the address, which counts from 1, counted from 0. */
export function pageWanted() {
  return Math.max(0, whole(param("page")) - 1);
}

/**
 * `filters` has a label for each filter that gets a button. `more` adds to the query.
 * @template T
 * @param {{
 *   heading: string, hint: string, filters: Record<string, string>, body: HTMLElement,
 *   load: (query: Query) => Promise<Found<T>>, draw: (rows: T[]) => void,
 *   more?: () => Partial<Query>, tools?: (found: Found<T>) => Child,
 * }} options
 * @returns {View}
 */
export function listing({ heading, hint, filters, body, load, draw, more, tools }) {
  const search = el("input", {
    type: "search",
    placeholder: "Search cases, prompts, replies and reasons",
    "aria-label": "Search",
    // Back undoes a search as a whole, and not a letter at a time.
    input: () => go({ q: search.value, page: null }, Boolean(param("q"))),
  });
  const choices = el("div", { class: "contents" });
  const buttons = el("div", { class: "row", role: "group", "aria-label": "Show" });
  const status = el("p", { class: "muted grow", role: "status" });
  const pages = el("div", { class: "row" });
  const content = el("div", { class: "part" }, buttons, body, el("div", { class: "row" }, status, pages));
  const ask = () => ({ show: param("show") || "all", words: param("q"), page: pageWanted(), ...more?.() });
  let place = "";

  const list = loaded(ask, load, content, (found) => {
    const { show } = ask();
    const offered = Object.entries(filters).filter(([name]) => found.counts[name] || name === show || name === "all");
    redraw(
      buttons,
      offered.map(([name, label]) => {
        const choose = () => go({ show: name === "all" ? null : name, page: null });
        return button(`${label} ${count(found.counts[name] ?? 0)}`, choose, {
          "aria-pressed": name === show,
          "data-key": name,
        });
      }),
    );
    // An open menu would close if it were drawn again.
    const isSamePlace = place === JSON.stringify(ask());
    if (!(isSamePlace && choices.contains(document.activeElement))) redraw(choices, tools?.(found));
    draw(found.rows);
    redraw(status, describe(found, hint));
    redraw(pages, pager(found));
    if (!isSamePlace && place) {
      body.scrollTop = 0;
      if (node.getBoundingClientRect().top < 0) node.scrollIntoView();
    }
    place = JSON.stringify(ask());
  });
  const node = card(heading, el("div", { class: "row tools" }, search, choices), list.node);

  function update() {
    if (search.value !== param("q")) search.value = param("q");
    list.update();
  }

  return { node, update };
}
