// What every llmeval page shares: its data, elements whose text is only ever text, and the theme.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);

// Control and invisible characters, except line breaks, tabs, and the joiners that spelling needs.
const UNSEEN = /((?![\n\t \u200c\u200d])[\p{Cc}\p{Cf}\p{Z}])/u;

function escaped(character) {
  const code = character.codePointAt(0).toString(16);
  return code === "d" ? "\\r" : code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code}`;
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (typeof child === "string") {
      for (const [index, part] of child.split(UNSEEN).entries()) {
        if (part) node.append(index % 2 ? el("span", { class: "escape" }, escaped(part)) : part);
      }
    }
  }
  return node;
}

/** An element. A function among the attributes is a listener; a child is a node, text or a list. */
function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function badge(text, tone) {
  return el("span", { class: `badge ${tone}` }, text);
}

function card(heading, ...children) {
  return el("section", { class: "card" }, heading && el("h2", {}, heading), children);
}

function setTitle(text) {
  document.title = `${text} · llmeval`;
  document.getElementById("title").replaceChildren(el("span", {}, text));
}

{
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const chosen = document.documentElement.dataset;
  const isDark = () => (chosen.theme ? chosen.theme === "dark" : system.matches);
  const label = () => (button.textContent = isDark() ? "Light" : "Dark");
  button.addEventListener("click", () => {
    chosen.theme = isDark() ? "light" : "dark";
    label();
  });
  system.addEventListener("change", label);
  label();
}
