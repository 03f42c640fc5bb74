// What a reviewer has chosen and typed, but not saved. This tab keeps it, and so does the server.
// Until the server has it, the browser's lasting storage does, so that the tab can be closed.

import { call } from "./server.js";

/** @param {QueueView} queue @param {Item} item */
const slot = (queue, item) => `unsaved ${item.key} ${queue.reviewer}`;

let sending = Promise.resolve();

/** A browser may refuse lasting storage, or have no room left in it. @template T @param {(storage: Storage) => T} use */
function lasting(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** The unsaved form that is kept for a reply, if there is one. @param {QueueView} queue @param {Item} item @returns {Form | null} */
export function unsavedForm(queue, item) {
  const name = slot(queue, item);
  const text = sessionStorage.getItem(name) ?? lasting((storage) => storage.getItem(name));
  return text ? JSON.parse(text) : item.unsaved;
}

/** A score on another scale means something else on this one, so it is never filled in. @param {QueueView} queue @param {Item} item @returns {Form} */
export function formOf(queue, item) {
  const { own, suggestion } = item;
  const saved = { score: own?.label ?? "", comment: own?.comment ?? "", scale: own?.scale ?? "", suggested: null };
  const form = unsavedForm(queue, item) ?? saved;
  const [score, suggested] = form.scale === queue.scale.name ? [form.score, form.suggested] : ["", null];
  return { score, comment: form.comment, scale: queue.scale.name, suggested: suggestion?.score ?? suggested };
}

/** @param {QueueView} queue @param {Item} item @param {Partial<Form>} changes */
export function changeForm(queue, item, changes) {
  const form = { ...formOf(queue, item), ...changes };
  const [name, text] = [slot(queue, item), JSON.stringify(form)];
  sessionStorage.setItem(name, text);
  lasting((storage) => storage.setItem(name, text));
  sending = sending.then(async () => {
    if (sessionStorage.getItem(name) !== text) return; // a later one follows
    const answer = await call("review/keep", { run: queue.run, key: item.key, ...form }).catch(() => null);
    if (answer?.kept) lasting((storage) => storage.getItem(name) === text && storage.removeItem(name));
  });
}

/** Waits for forms on their way, so that none arrives after the review that replaces it. */
export function formsSent() {
  return sending;
}

/** @param {QueueView} queue @param {Item} item */
export function dropForm(queue, item) {
  sessionStorage.removeItem(slot(queue, item));
  lasting((storage) => storage.removeItem(slot(queue, item)));
}
