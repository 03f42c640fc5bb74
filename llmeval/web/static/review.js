// The review page. The server sends the whole view after each action, and this draws it.

import { link, param, visit, whole } from "../../reports/assets/address.js";
import { el, redraw, setTitle } from "../../reports/assets/dom.js";
import { Unreachable } from "../../reports/assets/loading.js";
import { exchangeCard, formCard, historyCard, progressParts, queueCard, suggestionCard } from "./review_parts.js";
import { scoreReader } from "./scoring.js";
import { call } from "./server.js";
import { changeForm, dropForm, formOf, formsSent, unsavedForm } from "./unsaved.js";

const GLANCE = 400; // milliseconds that a suggestion must have been in view, to be accepted
const UNCONFIRMED = "The server did not answer, so this may not be saved. What you typed is kept.";

/** @param {number} time */
const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));

/** @param {QueueView} queue */
function finishedCard({ reviewed, total, run }) {
  const agreement = el("a", { href: link(`/agreement/${run}`) }, "See how far the judges agree with you.");
  let [heading, advice] = /** @type {[string, Child]} */ (["Every reply is reviewed", agreement]);
  if (reviewed) [heading, advice] = ["Nothing reviewed yet", "Your reviews appear here, where you can correct them."];
  if (!total) [heading, advice] = ["Nothing to review", "This run has no replies."];
  return el("section", { class: "card finished" }, el("h2", {}, heading), el("p", { class: "muted" }, advice));
}

/** @param {number} run @returns {View} */
export function reviewView(run) {
  const problem = el("p", { class: "problem", role: "alert", hidden: true });
  const [progress, status] = [
    el("div", { class: "contents" }),
    el("span", { id: "status", class: "muted", role: "status" }),
  ];
  const [layout, offer] = [el("div", { class: "layout" }), el("div", { id: "suggestion" })];
  const node = el("div", { class: "part review" }, problem, el("div", { class: "progress" }, progress, status), layout);
  /** @type {QueueView | undefined} */
  let queue;
  /** @type {ReturnType<typeof scoreReader>} */
  let readScore = () => null;
  let [address, isBusy, isWatching, suggestedAt] = ["", false, false, 0];

  /** @param {string | undefined} text */
  function complain(text) {
    redraw(problem, text);
    problem.hidden = !text;
    if (text) scrollTo(0, 0);
  }

  /**
   * Does one thing at a time, and draws its answer. The form is locked meanwhile, as what was
   * typed then would belong to neither reply.
   * @param {() => Promise<QueueView>} request
   * @param {{doing: string, done: string, item: Item}} [change] what it does to a review, if anything
   */
  async function act(request, change) {
    if (isBusy) return;
    isBusy = true;
    if (queue) readScore = scoreReader(queue.scale);
    layout.inert = Boolean(change);
    redraw(status, change?.doing);
    const startedAt = location.hash;
    try {
      let answer = await request();
      while (answer.waiting && node.isConnected) {
        redraw(status, `${answer.waiting}…`);
        await pause(250);
        answer = await request();
      }
      if (change && queue && !answer.refused) dropForm(queue, change.item);
      redraw(status, answer.refused ? "Not saved" : change?.done);
      complain(answer.refused);
      layout.inert = false;
      if (node.isConnected && location.hash === startedAt) draw(answer);
    } catch (error) {
      const isUnknown = change && error instanceof Unreachable;
      redraw(status, change && (isUnknown ? "Not confirmed" : "Not saved"));
      complain(isUnknown ? UNCONFIRMED : /** @type {Error} */ (error).message);
      address = startedAt;
    }
    isBusy = layout.inert = false;
    if (node.isConnected) update();
  }

  /** Follows a judge that is at work, without touching the form. @param {"review/suggest" | "review/cancel" | "review/view"} route */
  async function consult(route) {
    const key = queue?.item?.key;
    if (!key) return;
    try {
      const answer = await call(route, { run, key });
      if (queue && !answer.waiting) queue.drafting = answer.drafting;
      if (queue?.item?.key === key && answer.item) {
        const { suggestion, suggestible, ready, failure } = answer.item;
        Object.assign(queue.item, { suggestion, suggestible, ready, failure });
      }
      drawSuggestion();
    } catch (error) {
      complain(/** @type {Error} */ (error).message);
    }
  }

  /** @type {import("./review_parts.js").Actions} */
  const actions = {
    open: (where) => act(() => call("review/view", { run, ...where })),
    move(step) {
      const start = (queue?.place ?? 0) + step;
      if (queue && start >= 0 && start < queue.size) actions.open({ reviewed: queue.reviewed, start });
    },
    change(changes) {
      if (!queue?.item || isBusy) return;
      changeForm(queue, queue.item, changes);
      redraw(status, "Not saved yet");
      drawScore();
    },
    save() {
      const item = queue?.item;
      if (!queue || !item || !canSave()) return;
      const body = { run, key: item.key, latest: item.latest, ...formOf(queue, item) };
      const request = () => formsSent().then(() => call("review/save", body));
      act(request, { doing: "Saving…", done: `Saved case ${item.case}`, item });
    },
    accept() {
      const item = queue?.item;
      if (!queue || !item?.suggestion || performance.now() - suggestedAt < GLANCE) return;
      actions.change({
        score: item.suggestion.label,
        comment: formOf(queue, item).comment || item.suggestion.comment,
      });
      actions.save();
    },
    withdraw() {
      const item = queue?.item;
      if (!item) return;
      const request = () =>
        formsSent().then(() => call("review/withdraw", { run, key: item.key, latest: item.latest }));
      act(request, { doing: "Withdrawing…", done: "Withdrawn", item });
    },
    suggest: () => queue?.item?.suggestible && consult("review/suggest"),
    cancel: () => consult("review/cancel"),
  };

  /** A review on another scale may have just its comment changed. */
  function canSave() {
    if (!queue?.item) return false;
    const { own } = queue.item;
    return formOf(queue, queue.item).score !== "" || (own !== null && own.scale !== queue.scale.name);
  }

  function drawScore() {
    const score = queue?.item && formOf(queue, queue.item).score;
    for (const each of layout.querySelectorAll(".scores button")) {
      each.setAttribute("aria-pressed", String(each.getAttribute("value") === score));
    }
    layout.querySelector("#save")?.toggleAttribute("disabled", !canSave());
  }

  function drawSuggestion() {
    if (!queue?.item) return;
    const state = JSON.stringify([queue.drafting, queue.item]);
    if (offer.dataset.state !== state) {
      offer.dataset.state = state;
      redraw(offer, suggestionCard(queue, queue.item, actions));
      suggestedAt = performance.now();
    }
    if (!queue.drafting || isWatching) return;
    isWatching = true;
    pause(400).then(() => {
      isWatching = false;
      if (node.isConnected) consult("review/view");
    });
  }

  /** @param {QueueView} answer */
  function draw(answer) {
    const { item } = answer;
    const [isFirst, isOther] = [location.hash !== address, item?.key !== queue?.item?.key];
    if (answer.scale.name !== queue?.scale.name) readScore = scoreReader(answer.scale);
    queue = answer;
    address = link(`/review/${run}`, item ? { key: item.key } : { list: queue.reviewed ? "reviewed" : null });
    visit(address, isFirst);
    setTitle(`Run ${run}, reviewed by ${queue.reviewer}`);
    redraw(progress, progressParts(queue));
    const forms = item && el("div", { class: "forms" }, formCard(queue, item, formOf(queue, item), actions), offer);
    const work = item ? [exchangeCard(item), forms, historyCard(item)] : finishedCard(queue);
    redraw(layout, queueCard(queue, actions), el("div", { class: "work" }, work));
    if (item && unsavedForm(queue, item) && !status.textContent) redraw(status, "Not saved yet");
    drawScore();
    drawSuggestion();
    if (isOther) scrollTo(0, 0);
    layout.querySelector("#prompt")?.scrollTo(0, 1e9); // the question is at the end of a conversation
    const current = layout.querySelector('[aria-current="true"]');
    if (current instanceof HTMLElement) current.parentElement?.scrollTo(0, current.offsetTop - 120);
    layout.querySelector("input")?.focus({ preventScroll: true });
  }

  /** @param {KeyboardEvent} event @returns {(() => unknown) | undefined} */
  function actionFor({ target, key: pressed, shiftKey, timeStamp, repeat }) {
    const key = pressed.toLowerCase();
    if (!(target instanceof HTMLElement)) return;
    if (key === "enter") {
      const hasOwnUse = target.matches("a, button, summary") && !target.matches('.scores [aria-pressed="true"]');
      return hasOwnUse || shiftKey ? undefined : actions.save;
    }
    if (target.matches("textarea")) return key === "escape" ? () => target.blur() : undefined;
    const score = repeat ? null : readScore(key, timeStamp);
    if (score !== null) {
      target.blur();
      return () => actions.change({ score });
    }
    const comment = () => layout.querySelector("textarea")?.focus();
    return { c: comment, s: actions.suggest, a: actions.accept, j: () => actions.move(1), k: () => actions.move(-1) }[
      key
    ];
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (!node.isConnected) return removeEventListener("keydown", onKey);
    if (!queue?.item || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    // Keys are read even while they can do nothing, or a number could lose its first digit.
    const action = actionFor(event);
    if (!action || isBusy) return;
    event.preventDefault();
    if (!event.repeat || "jk".includes(event.key)) action();
  }

  /** Only a new address draws the page anew: news from the store must not disturb typing. */
  function update() {
    if (location.hash === address) return;
    const [variant, position, number] = param("try").split(".").map(whole);
    const [key, reviewed] = [param("key"), param("list") === "reviewed"];
    act(async () => {
      const found = number ? await call("review/find", { run, variant, position, number }) : { key };
      return call("review/view", { run, reviewed, ...found });
    });
  }

  addEventListener("keydown", onKey);
  return { node, update };
}
