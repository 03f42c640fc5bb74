// Answers a page's questions from the data in its own file, as the server does from the store.

const CASES_A_PAGE = 50;
const CHANGES_A_PAGE = 50;
const SEARCHED = new Set(["input", "expected", "tags", "prompt", "reply", "steps", "error", "reason"]);

/** @typedef {Record<string, string>} Texts */

/**
 * Data with its long texts in place again. store/texts.py says how they were taken out.
 * @template T @param {T} data @param {Texts} texts @returns {T}
 */
function unpacked(data, texts) {
  return JSON.parse(JSON.stringify(data), (_, value) => {
    /** @type {string[] | undefined} */
    const pieces = value?.$text;
    return pieces ? pieces.map((piece, index) => (index % 2 ? texts[piece] : piece)).join("") : value;
  });
}

/**
 * A test of whether a row has each of the words. A shared text is searched once, not in each row.
 * @param {string} query @param {Texts} texts
 * @returns {(row: Case) => boolean}
 */
function matcher(query, texts) {
  const tests = query
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => {
      const has = (/** @type {string} */ text) => text.toLowerCase().includes(word);
      const keys = new Set(Object.keys(texts).filter((key) => has(texts[key])));
      /** @param {unknown} value @param {boolean} isText @returns {boolean} */
      const within = (value, isText) => {
        if (typeof value === "string") return isText && has(value);
        if (typeof value !== "object" || value === null) return false;
        if ("$text" in value && Array.isArray(value.$text)) {
          return isText && value.$text.some((piece, index) => (index % 2 ? keys.has(piece) : has(piece)));
        }
        return Object.entries(value).some(([name, inner]) => {
          // Of a speaker and their text, or a variable and its value, only the second counts.
          if (["input", "prompt", "steps"].includes(name))
            return inner.some((/** @type {unknown[]} */ pair) => within(pair[1], true));
          return within(inner, isText || SEARCHED.has(name));
        });
      };
      return (/** @type {Case} */ row) => within(row.name, true) || within(row, false);
    });
  return (row) => tests.every((test) => test(row));
}

/** @template T @param {T[]} rows @param {number} wanted @param {number} size @param {Texts} texts */
function pageOf(rows, wanted, size, texts) {
  const page = Math.min(wanted, Math.floor(Math.max(0, rows.length - 1) / size));
  return { rows: unpacked(rows.slice(page * size, (page + 1) * size), texts), total: rows.length, page, size };
}

/** @param {RunFile} file @returns {Source} */
export function embeddedCases({ rows, filters, tags, texts }) {
  const tagged = new Map(tags);
  return {
    async cases({ show, words, page, tag, variant = 0 }) {
      const own = new Map(Object.entries(filters[variant] ?? {}));
      const [matches, inTag] = [matcher(words, texts), new Set(tagged.get(tag ?? ""))];
      const narrowed = (/** @type {number} */ row) =>
        variant ? { ...rows[row], cells: { [variant]: rows[row].cells[variant] } } : rows[row];
      const scope = new Set(own.get("all")?.filter((row) => (!tag || inTag.has(row)) && matches(narrowed(row))));
      const shown = (/** @type {string} */ name) => own.get(name)?.filter((row) => scope.has(row)) ?? [];
      const counts = Object.fromEntries(Array.from(own.keys(), (name) => [name, shown(name).length]));
      return { ...pageOf(shown(show).map(narrowed), page, CASES_A_PAGE, texts), counts, tags: [...tagged.keys()] };
    },

    async case({ variant, position }) {
      const row = rows.find(({ cells }) => cells[variant]?.position === position);
      if (!row) throw new Error("This run has no such case.");
      return unpacked(row, texts);
    },
  };
}

/** @param {ComparisonFile} file @returns {(query: Query) => Promise<Found<Change>>} */
export function embeddedChanges({ rows, texts }) {
  return async ({ show, words, page }) => {
    const found = rows.filter(matcher(words, texts));
    const shown = (/** @type {string} */ name) => found.filter(({ kind }) => name === "all" || name === kind);
    const counts = Object.fromEntries(["all", "broken", "fixed"].map((name) => [name, shown(name).length]));
    return { ...pageOf(shown(show), page, CHANGES_A_PAGE, texts), counts };
  };
}
