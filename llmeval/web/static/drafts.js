// What a reviewer has chosen and typed, but not saved. This tab keeps it, and so does the server.

import { call } from "./server.js";

/** @param {Desk} desk @param {Item} item */
const slot = (desk, item) => `draft ${item.key} ${desk.reviewer}`;

let sending = Promise.resolve();

/** A score on another scale means something else on this one, so it is never filled in. @param {Desk} desk @param {Item} item @returns {Draft} */
export function draftOf(desk, item) {
  const { own, suggestion } = item;
  const saved = { score: own?.label ?? "", comment: own?.comment ?? "", scale: own?.scale ?? "", suggested: null };
  /** @type {Draft} */
  const draft = JSON.parse(sessionStorage.getItem(slot(desk, item)) ?? "null") ?? item.draft ?? saved;
  const [score, suggested] = draft.scale === desk.scale.name ? [draft.score, draft.suggested] : ["", null];
  return { score, comment: draft.comment, scale: desk.scale.name, suggested: suggestion?.score ?? suggested };
}

/** @param {Desk} desk @param {Item} item @param {Partial<Draft>} changes */
export function changeDraft(desk, item, changes) {
  const draft = { ...draftOf(desk, item), ...changes };
  const text = JSON.stringify(draft);
  sessionStorage.setItem(slot(desk, item), text);
  sending = sending.then(async () => {
    if (sessionStorage.getItem(slot(desk, item)) !== text) return; // a later one follows
    await call("review/draft", { run: desk.run, key: item.key, ...draft }).catch(() => null);
  });
}

/** Waits for drafts on their way, so that none arrives after the review that replaces it. */
export function draftsSent() {
  return sending;
}

/** @param {Desk} desk @param {Item} item */
export function dropDraft(desk, item) {
  sessionStorage.removeItem(slot(desk, item));
}
