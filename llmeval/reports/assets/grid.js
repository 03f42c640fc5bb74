// The grid of cases by variants: filtered, searched, and drawn one page at a time.

const PAGE = 50;

const has = (cell, status) => cell.tries.some((attempt) => attempt.status === status);
const FILTERS = {
  All: () => true,
  Failed: (cells) => cells.some((cell) => cell.verdict === "fail"),
  Inconclusive: (cells) => cells.some((cell) => cell.verdict === "inconclusive" && !cell.skip),
  Errors: (cells) => cells.some((cell) => has(cell, "error")),
  Flaky: (cells) => cells.some((cell) => has(cell, "pass") && has(cell, "fail")),
  "Variants differ": (cells) => cells.some((cell) => cell.verdict !== cells[0].verdict),
};

function mentions(row, cells, words) {
  row.text ??= [row.name, row.input, row.expected, row.tags, row.turns].flat(2).join("\n").toLowerCase();
  const reasons = (score) => [score.reason, [...(score.parts ?? []), ...(score.votes ?? [])].map(reasons)];
  const inCell = (cell) => {
    const texts = () => cell.tries.map((attempt) => [attempt.reply, attempt.error, attempt.scores.map(reasons)]);
    cell.text ??= texts().flat(Infinity).join("\n").toLowerCase();
    return cell.text.includes(words);
  };
  return row.text.includes(words) || cells.some(inCell);
}

function drawRow(row, columns) {
  const button = (column, cell = row.cells[column]) =>
    cell &&
    el(
      "button",
      {
        class: `cell ${cell.skip ? "muted" : cell.verdict}`,
        tabindex: -1,
        "aria-label": `${row.name}, ${DATA.variants[column].label}: ${cell.verdict}, ${cell.marks}`,
        click: () => openEntry(row, column),
      },
      cell.marks,
    );
  const input = row.input.map(([, value]) => value.slice(0, 200)).join(" · ");
  const name = el("div", {}, row.name, row.tags.map((tag) => [" ", badge(tag, "muted")]));
  return el(
    "tr",
    {},
    el("th", { scope: "row" }, name, el("div", {}, input)),
    columns.map((column) => el("td", {}, button(column))),
  );
}

/** The grid is one stop for the Tab key, and the arrow keys move within it. */
function moveFocus(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const from = event.target.closest("td");
  if (!step || !from) return;
  event.preventDefault();
  const { rows } = event.currentTarget;
  let [down, across] = [from.parentElement.rowIndex, from.cellIndex];
  for (let cell; (cell = rows[(down += step[0])]?.cells[(across += step[1])]); ) {
    const button = cell.querySelector("button");
    if (button) return button.focus();
  }
}

function keepTabStop({ target, currentTarget }) {
  currentTarget.querySelector("[tabindex='0']").tabIndex = -1;
  target.tabIndex = 0;
}

function casesCard() {
  const state = { filter: "All", words: "", tag: "", variant: "", page: 0 };
  const set = (change) => {
    Object.assign(state, { page: 0 }, change);
    draw();
  };
  const choice = (name, every, options) =>
    el(
      "select",
      { "aria-label": name, change: ({ target }) => set({ [name]: target.value }) },
      [["", every], ...options].map(([value, text]) => el("option", { value }, text)),
    );
  const tags = [...new Set(DATA.rows.flatMap((row) => row.tags))].sort();
  const search = el("input", {
    type: "search",
    placeholder: "Search cases, replies and reasons",
    "aria-label": "Search",
    input: () => set({ words: search.value.toLowerCase() }),
  });
  const filters = el("div", { class: "row", role: "group", "aria-label": "Show" });
  const buttons = Object.keys(FILTERS).map((filter) => [filter, el("button", { click: () => set({ filter }) })]);
  filters.append(...buttons.map(([, button]) => button));
  const table = el("table", { keydown: moveFocus, focusin: keepTabStop });
  const frame = el("div", { class: "cases" }, table);
  const status = el("p", { class: "muted grow", role: "status" });
  const turn = (text, by) => el("button", { click: () => set({ page: state.page + by }) }, text);
  const [previous, next] = [turn("Previous", -1), turn("Next", 1)];

  function draw() {
    const columns = state.variant ? [Number(state.variant)] : [...DATA.variants.keys()];
    const found = DATA.rows
      .map((row) => [row, columns.flatMap((column) => row.cells[column] ?? [])])
      .filter(([row, cells]) => cells.length && (!state.tag || row.tags.includes(state.tag)))
      .filter(([row, cells]) => !state.words || mentions(row, cells, state.words));
    const passing = (filter) => found.filter(([, cells]) => FILTERS[filter](cells));
    for (const [filter, button] of buttons) {
      const count = passing(filter).length;
      button.textContent = `${filter} ${count.toLocaleString("en")}`;
      button.setAttribute("aria-pressed", filter === state.filter);
      button.hidden = !count && filter !== state.filter && filter !== "All";
    }
    const rows = passing(state.filter);
    const [from, to] = [state.page * PAGE, Math.min(rows.length, (state.page + 1) * PAGE)];
    const head = el("tr", {}, el("th", {}, "Case"), columns.map((c) => el("th", {}, named(DATA.variants[c]))));
    const body = rows.slice(from, to).map(([row]) => drawRow(row, columns));
    table.replaceChildren(el("thead", {}, head), el("tbody", {}, body));
    table.querySelector("button")?.setAttribute("tabindex", 0);
    frame.scrollTop = 0;
    status.textContent = rows.length
      ? `${from + 1} to ${to} of ${rows.length.toLocaleString("en")}. Open a cell to see its tries.`
      : "No case matches.";
    [previous.disabled, next.disabled] = [from === 0, to === rows.length];
    previous.hidden = next.hidden = rows.length <= PAGE;
  }

  draw();
  return card(
    "Cases",
    el(
      "div",
      { class: "row tools" },
      search,
      tags.length > 0 && choice("tag", "All tags", tags.map((tag) => [tag, tag])),
      DATA.variants.length > 1 && choice("variant", "All variants", DATA.variants.map((v, i) => [i, v.label])),
    ),
    filters,
    frame,
    el("div", { class: "row" }, status, previous, next),
  );
}
