// Draws the blocks that the terminal and Markdown reports are made of too.

import { badge, card, el } from "./dom.js";

/** @param {Extract<Block, {type: "Table"}>} table */
function drawTable({ columns, rows, names }) {
  const align = (/** @type {number} */ index) => ({ class: index < names ? "name" : "number" });
  /** @param {string} text @param {number} index */
  const cell = (text, index) => {
    const isVerdict = columns[index] === "Verdict" && index < names;
    return el("td", align(index), isVerdict ? badge(text, text.split(" ")[0].toLowerCase()) : text);
  };
  const head = el(
    "tr",
    {},
    columns.map((name, index) => el("th", align(index), name)),
  );
  const body = rows.map((row) => el("tr", {}, row.map(cell)));
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

/** @param {string[]} row */
function drawFact([label, ...values]) {
  const texts = values.map((value) => el(label && value ? "pre" : "h3", {}, value));
  return el("div", { class: "fact" }, el("h3", {}, label), texts);
}

/** @param {Block} block @returns {HTMLElement} */
export function drawBlock(block) {
  switch (block.type) {
    case "Banner":
      return el("div", { class: `banner ${block.tone}` }, el("strong", {}, block.word), el("p", {}, block.text));
    case "Heading":
      return el("h2", {}, block.text);
    case "Note":
      return el("p", { class: block.tone }, block.text);
    case "Table":
      return drawTable(block);
    case "Detail": {
      const head = el("div", { class: "row" }, badge(block.word, block.tone), el("strong", {}, block.title));
      return el("div", { class: "detail stack" }, head, block.rows.map(drawFact));
    }
    case "Diff": {
      const tone = (/** @type {string} */ line) => ({ "-": "removed", "+": "added" })[line[0]] ?? "";
      return el(
        "pre",
        {},
        block.lines.map((line) => el("span", { class: `line ${tone(line)}` }, line)),
      );
    }
  }
}

/** A card for each heading, holding the blocks that follow it. @param {Block[]} blocks */
export function drawCards(blocks) {
  const cards = [];
  for (const block of blocks) {
    if (block.type === "Heading" || !cards.length) cards.push(card());
    cards[cards.length - 1].append(drawBlock(block));
  }
  return cards;
}
