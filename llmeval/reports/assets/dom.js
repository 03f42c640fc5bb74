// Elements whose text is only ever text, and the frame that every page shares.

// Control characters, those with no width, and the two that force a direction on what follows.
// The spaces, joiners and direction marks that languages need are left as they were written.
const UNSEEN =
  /((?![\n\t])[\p{Cc}\u200b\u202d\u202e\u2060\ufeff\u2028\u2029]|(?<!\u{1f3f4}[\u{e0000}-\u{e007e}]{0,6})[\u{e0000}-\u{e007f}])/u;

/** @param {string} character */
export function escaped(character) {
  const code = (character.codePointAt(0) ?? 0).toString(16);
  if (code === "d") return "\\r";
  return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
}

const RIGHT_TO_LEFT = /[\p{sc=Hebrew}\p{sc=Arabic}]/u;
// Quotes and brackets are left out, since a line of JSON or code runs from the left in any language.
const LATIN_OPENING = /^[\p{sc=Latin}\d\s.,:*#+-]+(?=[\p{sc=Hebrew}\p{sc=Arabic}])/u;

/** Whether a line is Hebrew or Arabic, though it opens with a Latin word. @param {string} line */
function opensMisleadingly(line) {
  if (!/\p{sc=Latin}/u.test(line.match(LATIN_OPENING)?.[0] ?? "")) return false;
  const words = line.match(/[\p{L}\p{M}]+/gu) ?? [];
  return 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length > words.length;
}

/**
 * A browser takes a line's direction from its first letter, so "iPhone" at the start would reverse
 * the clauses after it. Such a line gets a direction mark from the styles, which is never copied.
 * @param {Element} node @param {string} text
 */
function appendText(node, text) {
  for (const line of RIGHT_TO_LEFT.test(text) ? text.split(/(?<=\n)/) : [text]) {
    if (opensMisleadingly(line)) node.append(el("span", { class: "from-right" }));
    node.append(line);
  }
}

/** @param {Element} node @param {Child} child */
function append(node, child) {
  if (child instanceof Node) node.append(child);
  else if (Array.isArray(child)) for (const each of child) append(node, each);
  else if (typeof child === "string") {
    for (const [index, part] of child.split(UNSEEN).entries()) {
      if (index % 2) node.append(el("span", { class: "escape" }, escaped(part)));
      else if (part) appendText(node, part);
    }
  }
}

/** @template {HTMLElement | SVGElement} T @param {T} node @param {Attributes} attributes @param {Child} children */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, /** @type {Listener} */ (value));
    else if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("aria-") || (value !== false && value !== undefined && value !== null)) {
      node.setAttribute(name, String(value));
    }
  }
  append(node, children);
  return node;
}

/**
 * An element. A function among the attributes is a listener. Of the children, only nodes, strings
 * and lists of those are drawn, so `condition && node` is a child too.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} attributes @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces an element's children. The focus moves to the new element with the same `data-key`.
 * @param {Element} node @param {Child[]} children
 */
export function redraw(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  node.replaceChildren();
  append(node, children);
  const heir = key && node.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @param {string} text @param {string} tone */
export function badge(text, tone) {
  return el("span", { class: `badge ${tone}` }, text);
}

/** @param {Child} heading @param {Child[]} children */
export function card(heading = null, ...children) {
  return el("section", { class: "card" }, heading && el("h2", {}, heading), children);
}

/** @param {Child} text @param {Listener} click @param {Attributes} attributes */
export function button(text, click, attributes = {}) {
  return el("button", { type: "button", click, ...attributes }, text);
}

/**
 * @param {string} label @param {[string | number, string][]} options
 * @param {string | number} chosen @param {(value: string) => void} choose
 */
export function select(label, options, chosen, choose) {
  const items = options.map(([value, text]) =>
    el("option", { value, selected: String(value) === String(chosen) }, text),
  );
  const node = el("select", { "aria-label": label, "data-key": label }, items);
  node.addEventListener("change", () => choose(node.value));
  return node;
}

/** @param {number} done @param {number} total */
export function meter(done, total) {
  return el("div", { class: "meter" }, el("div", { style: { width: `${(100 * done) / (total || 1)}%` } }));
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/** Such as "1 try" or "2 tries". @param {number} number @param {string} one @param {string} several */
export function plural(number, one, several) {
  return `${count(number)} ${number === 1 ? one : several}`;
}

/** An element of page.html. @param {string} selector */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} text */
export function setTitle(text) {
  document.title = `${text} · llmeval`;
  redraw(part("#title"), text);
}

/** The theme follows the system until the button is pressed. The tab then remembers it. */
export function startTheme() {
  const toggle = part("#theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const chosen = document.documentElement.dataset;
  const isDark = () => (chosen.theme ? chosen.theme === "dark" : system.matches);
  const label = () => redraw(toggle, isDark() ? "Light" : "Dark");
  toggle.addEventListener("click", () => {
    chosen.theme = isDark() ? "light" : "dark";
    label();
    sessionStorage.setItem("theme", chosen.theme);
  });
  try {
    chosen.theme = sessionStorage.getItem("theme") ?? "";
  } catch {
    // A sandboxed page, as among a CI service's artifacts, has no storage.
  }
  system.addEventListener("change", label);
  label();
}
