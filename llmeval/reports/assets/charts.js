// Pass rates with their intervals, quality against cost, and history across runs.

const COLOURS = 12;
const HEIGHT = 200;
const MARGIN = { left: 40, right: 14, top: 8, bottom: 24 };

function series(variant) {
  const index = DATA.variants.indexOf(variant);
  return `series-${index < COLOURS ? index : "rest"}`;
}

function named(variant) {
  return [el("span", { class: `swatch ${series(variant)}` }), variant.label];
}

function track(variant) {
  const share = (value) => `${value * 100}%`;
  const [low, high] = variant.interval ?? [];
  return el(
    "div",
    { class: `track ${series(variant)}`, "aria-hidden": true },
    variant.interval && el("div", { class: "span", style: { left: share(low), width: share(high - low) } }),
    variant.rate !== null && el("div", { class: "dot", style: { left: share(variant.rate) } }),
  );
}

function rankingCard() {
  const figures = ["Pass rate", "95% interval", "Cases", "Errors"];
  const axis = el("div", { class: "axis" }, ["0%", "50%", "100%"].map((text) => el("span", {}, text)));
  const head = el(
    "tr",
    {},
    ["Variant", "Verdict"].map((name) => el("th", {}, name)),
    el("th", { class: "plot" }, axis),
    figures.map((name) => el("th", { class: "number" }, name)),
  );
  const tone = (text) => (["worse", "not gating"].includes(text) ? "muted" : "accent");
  const rows = DATA.variants.map((variant) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, named(variant), variant.badges.map((text) => badge(text, tone(text)))),
      el("td", {}, badge(variant.cells.Verdict, variant.verdict)),
      el("td", { class: "plot" }, track(variant)),
      figures.map((name) => el("td", { class: "number", "data-name": name }, variant.cells[name])),
    ),
  );
  return card(
    DATA.ranking.length ? "Ranking" : "Pass rate",
    DATA.ranking.map((sentence) => el("p", {}, sentence)),
    el("div", { class: "ranking" }, el("table", {}, el("thead", {}, head), el("tbody", {}, rows))),
  );
}

/** A card with pass rate up the side. `draw(x, y)` gets two scales that take shares of an axis. */
function chartCard(heading, about, variants, ticks, draw) {
  const plot = svg("svg", { role: "img", "aria-label": `${heading}. ${about}` });
  new ResizeObserver(([{ contentRect }]) => {
    const right = contentRect.width - MARGIN.right;
    const x = (share) => MARGIN.left + 16 + share * (right - MARGIN.left - 32);
    const y = (share) => MARGIN.top + (1 - share) * (HEIGHT - MARGIN.top - MARGIN.bottom);
    const every = Math.ceil((ticks.length * 56) / contentRect.width);
    const rules = [0, 0.25, 0.5, 0.75, 1].map((share) => [
      svg("line", { class: "rule", x1: MARGIN.left, x2: right, y1: y(share), y2: y(share) }),
      svg("text", { x: MARGIN.left - 8, y: y(share) + 4, "text-anchor": "end" }, `${share * 100}%`),
    ]);
    const labels = ticks
      .filter((_, index) => (ticks.length - 1 - index) % every === 0)
      .map(([share, text]) => svg("text", { x: x(share), y: HEIGHT - 4, "text-anchor": "middle" }, text));
    plot.replaceChildren(svg("g", {}, rules, labels, draw(x, y)));
  }).observe(plot);
  const coloured = variants.filter((variant) => series(variant) !== "series-rest");
  return card(
    null,
    el("div", {}, el("h2", {}, heading), el("p", { class: "muted" }, about)),
    el("div", { class: "chart" }, plot),
    el("div", { class: "row legend" }, coloured.map((variant) => el("span", {}, named(variant)))),
  );
}

function costCard() {
  const rated = DATA.variants.filter((variant) => variant.rate !== null);
  const priced = rated.filter((variant) => variant.cost !== null);
  const costs = priced.map((variant) => variant.cost).filter(Boolean);
  if (priced.length < 2 || !costs.length) return null;
  // Prices differ by factors, so the scale is logarithmic, with a step of its own for "free".
  const free = costs.length < priced.length;
  const first = Math.floor(Math.log10(Math.min(...costs))) - free;
  const last = Math.floor(Math.log10(Math.max(...costs))) + 1;
  const place = (cost) => (cost ? (Math.log10(cost) - first) / (last - first) : 0);
  const ticks = Array.from({ length: last - first + 1 }, (_, step) => [
    step / (last - first),
    free && !step ? "free" : `$${(10 ** (first + step)).toLocaleString("en", { maximumSignificantDigits: 1 })}`,
  ]);
  const unknown = rated.length - priced.length;
  const about = `Pass rate by the cost of 1,000 tries.${unknown ? ` Price unknown, so left out: ${unknown}.` : ""}`;
  return chartCard("Quality against cost", about, priced, ticks, (x, y) =>
    priced.toReversed().map((variant) => {
      const at = x(place(variant.cost));
      const [low, high] = variant.interval ?? [variant.rate, variant.rate];
      return svg(
        "g",
        { class: series(variant) },
        svg("title", {}, `${variant.label}: ${variant.cells["Pass rate"]}, ${variant.costText}`),
        svg("line", { class: "whisker", x1: at, x2: at, y1: y(low), y2: y(high) }),
        svg("circle", { cx: at, cy: y(variant.rate), r: 5 }),
      );
    }),
  );
}

function historyCard() {
  const variants = DATA.variants.slice(0, COLOURS);
  if (!variants.some((variant) => variant.history.filter(Boolean).length > 1)) return null;
  const place = (index) => index / (DATA.runs.length - 1);
  const ticks = DATA.runs.map((run, index) => [place(index), `run ${run.id}`]);
  return chartCard("History", "Pass rate by run. The cases may differ between runs.", variants, ticks, (x, y) =>
    variants.toReversed().map((variant) => {
      const points = variant.history.flatMap((point, index) =>
        point ? { ...point, cx: x(place(index)), cy: y(point.rate), run: DATA.runs[index].id } : [],
      );
      return svg(
        "g",
        { class: series(variant) },
        svg("polyline", { class: "trend", points: points.map(({ cx, cy }) => `${cx},${cy}`).join(" ") }),
        points.map(({ cx, cy, run, text }) =>
          svg("circle", { cx, cy, r: 4 }, svg("title", {}, `${variant.label}, run ${run}: ${text}`)),
        ),
      );
    }),
  );
}
