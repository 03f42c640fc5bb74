// Lays out a run's report, or a page that has only blocks.

function drawReport() {
  return [
    el("section", { class: `card verdict ${DATA.verdict[0].tone}` }, DATA.verdict.map(drawBlock)),
    rankingCard(),
    drawCards(DATA.errors),
    el("div", { class: "columns" }, costCard(), historyCard()),
    casesCard(),
    el("div", { class: DATA.variants.some((v) => v.label.length > 24) ? "stacked wide" : "stacked" }, drawCards(DATA.blocks)),
  ];
}

setTitle(DATA.title);
fill(document.querySelector("main"), {}, DATA.variants ? drawReport() : drawCards(DATA.blocks));
