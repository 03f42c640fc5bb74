// The review page. The server sends the whole view after each action, and this draws it.

// Session storage belongs to this port and this tab; the address bar would end up in screenshots.
if (location.hash) sessionStorage.setItem("token", location.hash.slice(1));
history.replaceState(null, "", "/");
addEventListener("hashchange", () => location.reload());

const ORIGINS = { import: "imported", accepted: "accepted suggestion", corrected: "corrected suggestion" };
const problem = el("p", { class: "card problem", role: "alert", hidden: "" });
const progress = el("div", { class: "progress" });
const layout = el("div", { class: "layout" });
document.querySelector("main").replaceChildren(problem, progress, layout);

const unsaved = new Map(); // each reply's form, so that moving on or a failed save loses no typing
let view = null;
let reviewed = false;
let busy = false;
let drafting = null;

async function call(action, body) {
  try {
    const response = await fetch(`/${action}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${sessionStorage.getItem("token")}` },
      body: JSON.stringify({ reviewed, ...body }),
    });
    const answer = await response.json();
    problem.hidden = response.ok;
    if (response.ok) return answer;
    problem.textContent = answer.error;
  } catch {
    problem.hidden = false;
    problem.textContent = 'That was not saved: "llmeval review" does not answer. Earlier reviews are safe.';
  }
  return null;
}

async function act(action, body) {
  if (busy) return;
  busy = true;
  const answer = await call(action, body);
  busy = false;
  if (!answer) return;
  if (action === "save") unsaved.delete(body.key);
  view = answer;
  draw();
}

function form() {
  const { key, entries } = view.item;
  if (!unsaved.has(key)) unsaved.set(key, { score: entries[0]?.label ?? "", comment: entries[0]?.comment ?? "" });
  return unsaved.get(key);
}

function save() {
  const { key, suggestion } = view.item;
  if (form().score !== "") act("save", { key, ...form(), suggested: suggestion?.score ?? null });
}

function accept() {
  const { suggestion } = view.item;
  if (!suggestion) return;
  Object.assign(form(), { score: suggestion.label, comment: form().comment || suggestion.comment });
  save();
}

async function suggest() {
  if (drafting || !view.item.suggestible) return;
  const key = (drafting = view.item.key);
  drawSuggestion();
  const answer = await call("suggest", { key });
  drafting = null;
  if (answer && view.item?.key === key) view.item = answer.item; // the reviewer may have moved on
  drawSuggestion();
}

function move(step) {
  const start = view.place + step;
  if (start >= 0 && start < view.size) act("view", { start });
}

function choose(score) {
  form().score = score;
  for (const each of layout.querySelectorAll(".scores button")) each.setAttribute("aria-pressed", each.value === score);
  layout.querySelector("#save").disabled = score === "";
}

/** The scale's scores, unless it has too many for a button each. */
function steps() {
  const { min, max, binary } = view.scale;
  if (binary) return ["fail", "pass"];
  return max - min > 10 ? [] : Array.from({ length: max - min + 1 }, (_, step) => String(min + step));
}

function button(text, click, attributes = {}) {
  return el("button", { type: "button", click, ...attributes }, text);
}

function queue() {
  const tab = (text, count, wanted) =>
    button(`${text} ${count.toLocaleString()}`, () => ((reviewed = wanted), act("view", {})), { "aria-pressed": reviewed === wanted });
  const rows = view.list.map(({ key, case: name, start, mark }) =>
    button(
      [
        el("span", { class: "row" }, el("span", { class: "grow clip" }, name), mark && badge(mark, reviewed || mark === "random sample" ? "accent" : "inconclusive")),
        el("span", { class: "muted clip" }, start || "(empty)"),
      ],
      () => act("view", { key }),
      { "aria-current": key === view.item?.key },
    ),
  );
  const turn = (text, start) => button(text, () => act("view", { start }), start < 0 || start >= view.size ? { disabled: "" } : {});
  return el(
    "aside",
    { class: "card queue" },
    el("div", { class: "row" }, tab("Pending", view.total - view.done, false), tab("Reviewed", view.done, true)),
    el("nav", { "aria-label": "Replies" }, rows),
    view.size > rows.length && el("div", { class: "row" }, turn("Earlier", view.start - 1), turn("Later", view.start + rows.length)),
  );
}

function entry({ label, comment }, caption) {
  return el("div", { class: "entry" }, badge(label, "accent"), el("div", {}, el("p", { class: "muted caption" }, caption), el("p", { class: "said" }, comment)));
}

function exchange(item) {
  const side = (title, text) => el("div", {}, el("h3", {}, title), el("pre", { id: title.toLowerCase(), tabindex: "0" }, text));
  const image = ({ file, url }) => (url ? el("img", { src: url, alt: file, title: file }) : el("p", { class: "muted" }, `${file} has changed or gone since the run.`));
  return card(
    null,
    el(
      "div",
      { class: "row" },
      el("h2", { class: "grow" }, `Case ${item.case}`),
      item.sampled && badge("random sample", "accent"),
      el("span", { class: "muted" }, item.authors?.join(", ") ?? "Model hidden"),
    ),
    el("div", { class: "sides" }, side("Prompt", item.prompt), side("Reply", item.reply)),
    item.images.length > 0 && el("div", { class: "row images" }, item.images.map(image)),
    item.expected !== null && el("details", {}, el("summary", {}, "Expected"), el("pre", {}, item.expected)),
  );
}

function scoring(item) {
  const { min, max, binary } = view.scale;
  const scores = steps().map((score) => button(binary ? { fail: "Fail", pass: "Pass" }[score] : score, () => choose(score), { value: score }));
  const number = el("input", { type: "number", min, max, value: form().score, "aria-label": "Score", input: () => choose(number.value) });
  const comment = el("textarea", { rows: 2, placeholder: "Comment (optional)", "aria-label": "Comment", input: () => (form().comment = comment.value) });
  comment.value = form().comment;
  const key = (keys, text) => el("span", {}, keys.map((name) => [el("kbd", {}, name), " "]), text);
  const digits = steps().filter((score) => /^\d$/.test(score));
  return card(
    null,
    view.rubrics.map((rubric) => el("p", { class: "muted" }, `The judge was asked: ${rubric}`)),
    el(
      "div",
      { class: "row" },
      el("div", { class: "row scores", role: "group", "aria-label": "Score" }, scores.length ? scores : number),
      el("span", { class: "muted grow" }, !binary && `${min} is worst, ${max} is best`),
    ),
    comment,
    el(
      "div",
      { class: "row" },
      button(item.entries.length ? "Save correction" : "Save and next", save, { id: "save", class: "primary" }),
      button("Previous", () => move(-1), view.place > 0 ? {} : { disabled: "" }),
      button("Skip", () => move(1), view.place + 1 < view.size ? {} : { disabled: "" }),
    ),
    el(
      "div",
      { class: "keys" },
      binary ? key(["F", "P"], "score") : digits.length > 0 && key([`${digits[0]}–${digits.at(-1)}`], "score"),
      key(["Enter"], "save"),
      key(["C"], "comment"),
      key(["S"], "suggest"),
      key(["A"], "accept"),
      key(["J", "K"], "next, previous"),
    ),
  );
}

function suggestionCard({ key, suggestion, suggestible }) {
  if (!suggestion) {
    const ask = button(drafting === key ? "Asking the judge…" : "Suggest a review", suggest, drafting ? { disabled: "" } : {});
    const about = el("p", { class: "muted" }, "A model drafts a score and a comment from your earlier reviews. The first may take a while.");
    return suggestible && el("section", { class: "card offer" }, about, ask);
  }
  const { label, comment, judge, raw, note, examples } = suggestion;
  return el(
    "section",
    { class: "card suggestion" },
    el("div", { class: "row" }, el("strong", {}, label), el("span", { class: "grow" }, badge("Suggested by a model", "accent")), button("Accept", accept)),
    el("p", { class: "said" }, comment),
    el("p", { class: "muted" }, `${note} On its own, ${judge ?? "the judge"} gave ${raw}.`),
    examples.length > 0 &&
      el("details", {}, el("summary", {}, `Your reviews that it drew on (${examples.length})`), examples.map((each) => entry(each, `${each.case}: ${each.reply}`))),
  );
}

function drawSuggestion() {
  if (view.item) layout.querySelector("#suggestion").replaceChildren(...[suggestionCard(view.item)].filter(Boolean));
}

function draw() {
  const { item, done, total, sample } = view;
  setTitle(`Run ${view.run}, reviewed by ${view.reviewer}`);
  progress.replaceChildren(
    el("span", { id: "count", role: "status" }, `${done.toLocaleString()} of ${total.toLocaleString()} reviewed`),
    el("div", { class: "meter" }, el("div", { style: { width: `${(100 * done) / total}%` } })),
    sample[1] ? badge(`random sample: ${sample[0]} of ${sample[1]}`, "accent") : "",
  );
  const [heading, advice] = reviewed
    ? ["Nothing reviewed yet", "Your reviews appear here, where you can correct them."]
    : ["Every reply is reviewed", 'Run "llmeval review agreement" to see how far the judges agree with you.'];
  const caption = ({ time, origin }, index) =>
    [index ? "Earlier" : "Current", new Date(time).toLocaleString(), ORIGINS[origin]].filter(Boolean).join(" · ");
  const work = item
    ? [
        exchange(item),
        el("div", { class: "forms" }, scoring(item), el("div", { id: "suggestion" })),
        item.entries.length > 0 && card("Your review", el("div", {}, item.entries.map((each, index) => entry(each, caption(each, index))))),
      ]
    : el("section", { class: "card finished" }, el("h2", {}, heading), el("p", { class: "muted" }, advice));
  layout.replaceChildren(queue(), el("div", { class: "work" }, work));
  if (!item) return;
  choose(form().score);
  drawSuggestion();
  layout.querySelector("#prompt").scrollTop = 1e9; // the question is at the end of a conversation
  const current = layout.querySelector('[aria-current="true"]');
  if (current) current.parentNode.scrollTop = current.offsetTop - current.parentNode.clientHeight / 2;
  layout.querySelector(".scores input")?.focus({ preventScroll: true });
}

addEventListener("keydown", (event) => {
  if (!view?.item || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  const { target } = event;
  const key = event.key.toLowerCase();
  const typing = target.matches("textarea");
  const score = { f: "fail", p: "pass", 0: view.scale.min === 1 ? "10" : "0" }[key] ?? key;
  const actions = { c: () => layout.querySelector("textarea").focus(), s: suggest, a: accept, j: () => move(1), k: () => move(-1) };
  let action = steps().includes(score) ? () => (choose(score), target.blur()) : actions[key];
  if (typing) action = key === "escape" && (() => target.blur());
  if (key === "enter") {
    const own = target.matches("button, summary") && !target.matches('.scores [aria-pressed="true"]');
    action = !own && !event.shiftKey && save;
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || "jk".includes(key)) action();
});

act("view", {});
