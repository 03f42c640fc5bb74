// Pass rates with their intervals, quality against cost, and history across runs.

import { badge, card, el, svg } from "./dom.js";

/** @typedef {(share: number) => number} Scale */

const COLOURS = 12;
const HEIGHT = 200;
const MARGIN = { left: 40, right: 14, top: 8, bottom: 24 };
const DOT = 5;

/** A variant's colour, by its place among `all`. @param {Trend} variant @param {Trend[]} all */
function series(variant, all) {
  const index = all.indexOf(variant);
  return `series-${index < COLOURS ? index : "rest"}`;
}

/** @param {Trend} variant @param {Trend[]} all */
export function named(variant, all) {
  return [el("span", { class: `swatch ${series(variant, all)}` }), el("bdi", {}, variant.name)];
}

/** @param {Variant} variant @param {Variant[]} all */
function track(variant, all) {
  const { interval, rate } = variant;
  const share = (/** @type {number} */ value) => `${value * 100}%`;
  const span = interval && { left: share(interval[0]), width: share(interval[1] - interval[0]) };
  return el(
    "div",
    { class: `track ${series(variant, all)}`, "aria-hidden": true },
    span && el("div", { class: "span", style: span }),
    rate !== null && el("div", { class: "dot", style: { left: share(rate) } }),
  );
}

/** @param {Run} run */
export function rankingCard({ variants, ranking }) {
  const figures = ["Pass rate", "95% interval", "Cases", "Errors"];
  if (variants.some((variant) => variant.cost)) figures.push("Price of a try");
  const axis = el(
    "div",
    { class: "axis" },
    ["0%", "50%", "100%"].map((text) => el("span", {}, text)),
  );
  const head = el(
    "tr",
    {},
    ["Variant", "Verdict"].map((name) => el("th", {}, name)),
    el("th", { class: "plot" }, axis),
    figures.map((name) => el("th", { class: "number" }, name)),
  );
  const standing = (/** @type {string} */ text) =>
    badge(text, ["worse", "not gating"].includes(text) ? "muted" : "accent");
  const rows = variants.map((variant) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, named(variant, variants), variant.badges.map(standing)),
      el("td", {}, badge(variant.cells.Verdict, variant.tone)),
      el("td", { class: "plot" }, track(variant, variants)),
      figures.map((name) => el("td", { class: "number", "data-name": name }, variant.cells[name])),
    ),
  );
  return card(
    ranking.length ? "Ranking" : "Pass rate",
    ranking.map((sentence) => el("p", {}, sentence)),
    el("div", { class: "ranking" }, el("table", {}, el("thead", {}, head), el("tbody", {}, rows))),
  );
}

/**
 * A card with pass rate up the side. `draw` gets two scales that take shares of an axis.
 * @param {string} heading @param {string} about @param {Child[]} legend
 * @param {[number, string][]} ticks @param {(x: Scale, y: Scale) => Child} draw
 */
function chartCard(heading, about, legend, ticks, draw) {
  const plot = svg("svg", { role: "img", "aria-label": `${heading}. ${about}` });
  new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width) return;
    const right = contentRect.width - MARGIN.right;
    /** @type {Scale} */
    const x = (share) => MARGIN.left + 16 + share * (right - MARGIN.left - 32);
    /** @type {Scale} */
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
  return card(
    null,
    el("div", {}, el("h2", {}, heading), el("p", { class: "muted" }, about)),
    el("div", { class: "chart" }, plot),
    el(
      "div",
      { class: "row legend" },
      legend.map((entry) => el("span", {}, entry)),
    ),
  );
}

/**
 * The nearest place beside `x` where a dot hides none of `taken`, which it then joins.
 * @param {number} x @param {number} y @param {[number, number][]} taken @param {Scale} scale
 */
function freePlace(x, y, taken, scale) {
  const steps = Array.from({ length: 41 }, (_, n) => x + Math.ceil(n / 2) * (n % 2 ? 2 : -2) * DOT);
  const isFree = (/** @type {number} */ at) => taken.every(([a, b]) => Math.hypot(a - at, b - y) >= 2 * DOT - 0.01);
  const found = steps.find((at) => at >= scale(0) - DOT && at <= scale(1) + DOT && isFree(at)) ?? x;
  taken.push([found, y]);
  return found;
}

/** @param {Variant[]} all */
export function costCard(all) {
  const rated = all.filter((variant) => variant.rate !== null);
  const priced = rated.filter((variant) => variant.cost !== null);
  const costs = priced.map((variant) => (variant.cost ?? 0) * 1000).filter(Boolean);
  if (priced.length < 2 || !costs.length) return null;
  // Prices differ by factors, so the scale is logarithmic, with a step of its own for "free".
  const hasFree = costs.length < priced.length;
  const first = Math.floor(Math.log10(Math.min(...costs))) - Number(hasFree);
  const last = Math.floor(Math.log10(Math.max(...costs))) + 1;
  /** @type {Scale} */
  const place = (cost) => (cost ? (Math.log10(cost * 1000) - first) / (last - first) : 0);
  /** @type {[number, string][]} */
  const ticks = Array.from({ length: last - first + 1 }, (_, step) => [
    step / (last - first),
    hasFree && !step ? "free" : `$${(10 ** (first + step)).toLocaleString("en", { maximumSignificantDigits: 1 })}`,
  ]);
  const unknown = rated.length - priced.length;
  const leftOut = unknown ? ` Price unknown, so left out: ${unknown}.` : "";
  const about = `Pass rate by the price of 1,000 tries. Dots that would overlap sit side by side.${leftOut}`;
  const legend = priced.filter((variant) => all.indexOf(variant) < COLOURS).map((variant) => named(variant, all));
  return chartCard("Quality against cost", about, legend, ticks, (x, y) => {
    /** @type {[number, number][]} */
    const taken = [];
    return priced.map((variant) => {
      const { name, cells } = variant;
      const rate = variant.rate ?? 0;
      const at = freePlace(x(place(variant.cost ?? 0)), y(rate), taken, x);
      const [low, high] = variant.interval ?? [rate, rate];
      return svg(
        "g",
        { class: series(variant, all) },
        svg("title", {}, `${name}: ${cells["Pass rate"]}, ${cells["Price of a try"]} a try`),
        svg("line", { class: "whisker", x1: at, x2: at, y1: y(low), y2: y(high) }),
        svg("circle", { cx: at, cy: y(rate), r: DOT }),
      );
    });
  });
}

/** @param {Trend[]} all @param {number[]} runs */
export function historyCard(all, runs) {
  const variants = all.slice(0, COLOURS);
  if (!variants.some((variant) => variant.history.filter(Boolean).length > 1)) return null;
  /** @type {Scale} */
  const place = (index) => index / (runs.length - 1);
  /** @type {[number, string][]} */
  const ticks = runs.map((run, index) => [place(index), `run ${run}`]);
  const hasHollow = variants.some(({ history }) => history.some((point) => point && !point.whole));
  const hollow = hasHollow ? " A hollow dot is a run in which some were not scored." : "";
  const about = `Pass rate by run. The cases may differ between runs.${hollow}`;
  const legend = variants.map((variant) => named(variant, all));
  return chartCard("History", about, legend, ticks, (x, y) =>
    variants.toReversed().map((variant) => {
      const points = variant.history.flatMap((point, index) =>
        point ? { ...point, cx: x(place(index)), cy: y(point.rate), run: runs[index] } : [],
      );
      const dots = points.map(({ cx, cy, run, text, whole }) =>
        svg(
          "circle",
          { cx, cy, r: 4, class: !whole && "hollow" },
          svg("title", {}, `${variant.name}, run ${run}: ${text}`),
        ),
      );
      const line = svg("polyline", { class: "trend", points: points.map(({ cx, cy }) => `${cx},${cy}`).join(" ") });
      return svg("g", { class: series(variant, all) }, line, dots);
    }),
  );
}
