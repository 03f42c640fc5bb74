// Draws the blocks that the terminal and Markdown reports are made of too.

const DRAW = {
  Banner: ({ word, text, tone }) =>
    el("div", { class: `banner ${tone}` }, el("strong", {}, word), el("p", {}, text)),

  Heading: ({ text }) => el("h2", {}, text),

  Note: ({ text, tone }) => el("p", { class: tone }, text),

  Table({ columns, rows, names }) {
    const align = (index) => ({ class: index < names ? "" : "number" });
    const cell = (text, index) =>
      columns[index] === "Verdict" && index < names ? badge(text, text.split(" ")[0].toLowerCase()) : text;
    const head = el("tr", {}, columns.map((name, index) => el("th", align(index), name)));
    const body = rows.map((row) => el("tr", {}, row.map((text, i) => el("td", align(i), cell(text, i)))));
    return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
  },

  Detail({ word, title, tone, rows }) {
    const fact = ([label, ...values]) =>
      el("div", { class: "fact" }, el("h3", {}, label), values.map((v) => el(label && v ? "pre" : "h3", {}, v)));
    const head = el("div", { class: "row" }, badge(word, tone), el("strong", {}, title));
    return el("div", { class: "detail stack" }, head, rows.map(fact));
  },

  Diff({ lines }) {
    const tones = { "-": "fail", "+": "pass", " ": "" };
    return el("pre", {}, lines.map((line) => el("span", { class: `line ${tones[line[0]]}` }, line)));
  },
};

function drawBlock(block) {
  return DRAW[block.type](block);
}

/** A card for each heading, holding the blocks that follow it. */
function drawCards(blocks) {
  const cards = [];
  for (const block of blocks) {
    if (block.type === "Heading" || !cards.length) cards.push(card());
    cards.at(-1).append(drawBlock(block));
  }
  return cards;
}
