// The address holds the view, as in #/runs/3?show=failed, so Back, reload and bookmarks work.

/** @typedef {Record<string, string | number | null | undefined>} Changes */

export function here() {
  const { hash } = location;
  const at = hash.includes("?") ? hash.indexOf("?") : hash.length;
  return { path: hash.slice(1, at) || "/", params: new URLSearchParams(hash.slice(at)) };
}

/** @param {string} name */
export function param(name) {
  return here().params.get(name) ?? "";
}

/** The whole number that some text is, or else 0. @param {string | undefined} text */
export function whole(text) {
  return /^\d{1,9}$/.test(text ?? "") ? Number(text) : 0;
}

/** An address. An empty value removes its parameter. @param {string} path @param {Changes} changes */
export function link(path, changes = {}, params = new URLSearchParams()) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) params.set(name, String(value));
    else params.delete(name);
  }
  const query = params.toString();
  return `#${path}${query && `?${query}`}`;
}

/** Goes to an address. With `replace`, Back skips the one that is left. @param {string} address */
export function visit(address, replace = false) {
  if (address === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Changes some parameters of this view. @param {Changes} changes */
export function go(changes, replace = false) {
  const { path, params } = here();
  visit(link(path, changes, params), replace);
}
