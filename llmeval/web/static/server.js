// Calls the server, with the token from the link that it printed.

import { Unreachable } from "../../reports/assets/loading.js";

const token = () => sessionStorage.getItem("token");

/** Moves a token from the address, which would end up in screenshots, to this tab's storage. */
export function takeToken() {
  if (!/^#[\w-]{20,}$/.test(location.hash)) return false;
  sessionStorage.setItem("token", location.hash.slice(1));
  history.replaceState(null, "", "/");
  return true;
}

/** A link that is opened in a new tab gets the token from the tab that it came from. */
export async function shareToken() {
  const tabs = new BroadcastChannel("token");
  await new Promise((resolve) => {
    tabs.addEventListener("message", ({ data }) => {
      if (data === null && token()) tabs.postMessage(token());
      else if (data && !token()) resolve(sessionStorage.setItem("token", data));
    });
    if (token()) return resolve(null);
    tabs.postMessage(null);
    setTimeout(resolve, 1000);
  });
}

/** @template {keyof Routes} K @param {K} route @param {object} body @returns {Promise<Routes[K]>} */
export async function call(route, body = {}) {
  let response;
  let text;
  try {
    const headers = { Authorization: `Bearer ${token()}` };
    response = await fetch(`/api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new Unreachable("The server does not answer.");
  }
  // The token of an earlier start must not be handed to other tabs.
  if (response.status === 403) sessionStorage.removeItem("token");
  if (response.ok) return JSON.parse(text);
  const isExplained = response.headers.get("Content-Type")?.includes("json");
  throw new Error(
    isExplained ? JSON.parse(text).error : `The server failed (${response.status}). The terminal may say why.`,
  );
}
