// Reads a score from the keys that a reviewer presses.

const ONE_NUMBER = 700; // milliseconds between keys, within which they are always one number

/** The scale's scores, unless it has too many for a button each. @param {Scale} scale */
export function steps({ min, max, binary }) {
  if (binary) return ["fail", "pass"];
  return max - min > 10 ? [] : Array.from({ length: max - min + 1 }, (_, step) => String(min + step));
}

/**
 * A function from a key to the score that has been typed: "" if that is not on the scale, and
 * null if the key is no part of a score. So "10", "-1" or "3.5" is never taken for its last digit.
 * @param {Scale} scale
 * @returns {(key: string, time: number) => string | null}
 */
export function scoreReader(scale) {
  const scores = steps(scale);
  let [typed, last] = ["", 0];
  return (key, time) => {
    if (scale.binary) return { f: "fail", p: "pass" }[key] ?? null;
    if (!scores.length || !/^[\d.,-]$/.test(key)) return null;
    const goesOn = time - last < ONE_NUMBER || scores.includes(typed + key) || /[.,]$/.test(typed);
    [typed, last] = [goesOn ? typed + key : key, time];
    if (typed === "0" && scale.min === 1 && scale.max === 10) return "10";
    return scores.includes(typed) ? typed : "";
  };
}
