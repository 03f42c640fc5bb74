// What a reviewer has chosen and typed, but not saved. This tab keeps it, and so does the server.

import { call } from "./server.js";

/** @param {QueueView} queue @param {Item} item */
const slot = (queue, item) => `draft ${item.key} ${queue.reviewer}`;

let sending = Promise.resolve();

/** A score on another scale means something else on this one, so it is never filled in. @param {QueueView} queue @param {Item} item @returns {Draft} */
export function draftOf(queue, item) {
  const { own, suggestion } = item;
  const saved = { score: own?.label ?? "", comment: own?.comment ?? "", scale: own?.scale ?? "", suggested: null };
  /** @type {Draft} */
  const draft = JSON.parse(sessionStorage.getItem(slot(queue, item)) ?? "null") ?? item.draft ?? saved;
  const [score, suggested] = draft.scale === queue.scale.name ? [draft.score, draft.suggested] : ["", null];
  return { score, comment: draft.comment, scale: queue.scale.name, suggested: suggestion?.score ?? suggested };
}

/** @param {QueueView} queue @param {Item} item @param {Partial<Draft>} changes */
export function changeDraft(queue, item, changes) {
  const draft = { ...draftOf(queue, item), ...changes };
  const text = JSON.stringify(draft);
  sessionStorage.setItem(slot(queue, item), text);
  sending = sending.then(async () => {
    if (sessionStorage.getItem(slot(queue, item)) !== text) return; // a later one follows
    await call("review/draft", { run: queue.run, key: item.key, ...draft }).catch(() => null);
  });
}

/** Waits for drafts on their way, so that none arrives after the review that replaces it. */
export function draftsSent() {
  return sending;
}

/** @param {QueueView} queue @param {Item} item */
export function dropDraft(queue, item) {
  sessionStorage.removeItem(slot(queue, item));
}
