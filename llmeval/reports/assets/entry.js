// The dialog that shows one case under one variant: its prompt, and every try with its scores.

const MOST_PAIRS = 1_000_000;
const TRIES_AT_ONCE = 100;

function labelled(label, ...content) {
  return el("div", { class: "stack" }, el("h3", {}, label), el("pre", {}, content));
}

/** Runs of words that only the expectation has (`del`), only the reply has (`ins`), or both. */
function wordRuns(expected, reply) {
  const [a, b] = [expected, reply].map((text) => text.match(/[\p{L}\p{M}\p{N}]+|[^]/gu) ?? []);
  if (a.length * b.length > MOST_PAIRS) return null;
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const runs = [];
  const add = (tag, word) => (runs.at(-1)?.tag === tag ? (runs.at(-1).text += word) : runs.push({ tag, text: word }));
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      add("span", a[i++]);
      j++;
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) add("del", a[i++]);
    else add("ins", b[j++]);
  }
  return runs;
}

function difference(expected, reply) {
  const runs = wordRuns(expected, reply);
  const spelled = (text) => (text.trim() ? text : text.replaceAll(" ", "·").replaceAll("\t", "→").replaceAll("\n", "↵\n"));
  const drawn = runs?.map(({ tag, text }) => el(tag, {}, tag === "span" ? text : spelled(text)));
  const key = ["Difference from expected: ", el("del", {}, "missing"), " ", el("ins", {}, "extra")];
  return labelled(key, drawn ?? "Too long to compare word by word.");
}

function drawScore(score, prefix = "") {
  const plain = score.value === undefined || typeof score.value === "boolean";
  const value = typeof score.value === "string" ? score.value : JSON.stringify(score.value);
  return el(
    "div",
    { class: `score ${score.status}` },
    el("span", { class: "mark", title: score.status }, `${DATA.marks[score.status]} `),
    el("strong", {}, prefix + score.name),
    !plain && ` ${value}${score.scale ? ` of ${score.scale[1]}` : ""}`,
    score.skip && !prefix && [" ", badge("not gating", "muted")],
    score.reason && el("span", { class: "muted" }, `  ${score.reason}`),
    (score.parts ?? []).map((part) => drawScore(part)),
    (score.votes ?? []).map((vote) => drawScore(vote, "by ")),
  );
}

function drawTry(row, attempt) {
  const differs = attempt.status === "fail" && row.expected !== null && attempt.reply !== row.expected;
  return el(
    "div",
    { class: "try stack" },
    el(
      "div",
      { class: "row" },
      el("strong", {}, `Try ${attempt.number}`),
      badge(attempt.status === "missing" ? "not scored" : attempt.status, attempt.status),
      el("span", { class: "muted" }, attempt.facts),
    ),
    (attempt.steps ?? []).map(([speaker, text]) => labelled(speaker, text)),
    attempt.reasoning && el("details", {}, el("summary", {}, "Reasoning"), el("pre", {}, attempt.reasoning)),
    "reply" in attempt && el("pre", { class: "reply" }, attempt.reply),
    attempt.state && labelled("State", attempt.state),
    attempt.error && el("p", { class: "inconclusive" }, attempt.error),
    differs && "reply" in attempt && difference(row.expected, attempt.reply),
    attempt.scores.map((score) => drawScore(score)),
  );
}

function drawTries(row, tries) {
  const rest = tries.slice(TRIES_AT_ONCE);
  const click = ({ target }) => target.replaceWith(...drawTries(row, rest));
  const more = rest.length ? [el("button", { click }, `Show more (${rest.length} left)`)] : [];
  return [...tries.slice(0, TRIES_AT_ONCE).map((attempt) => drawTry(row, attempt)), ...more];
}

function openEntry(row, column) {
  const cell = row.cells[column];
  const dialog = el(
    "dialog",
    {
      "aria-label": row.name,
      close: () => dialog.remove(),
      click: ({ target }) => target === dialog && dialog.close(),
    },
    el(
      "header",
      { class: "row" },
      cell.skip ? badge("NOT GATING", "muted") : badge(cell.verdict.toUpperCase(), cell.verdict),
      el("h2", {}, row.name),
      el("p", { class: "muted grow" }, `${DATA.variants[column].label} · ${cell.marks}`),
      el("button", { click: () => dialog.close() }, "Close"),
    ),
    el(
      "div",
      { class: "entry" },
      el(
        "div",
        { class: "stack" },
        cell.prompt.map((index) => labelled(`Prompt: ${DATA.messages[index][0]}`, DATA.messages[index][1])),
        row.expected !== null && labelled("Expected", row.expected),
        row.input.map(([name, value]) => labelled(`Input: ${name}`, value)),
      ),
      el("div", { class: "stack" }, cell.tries.length ? drawTries(row, cell.tries) : "No try was made."),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
