// Wording that the views share.

export const ROLES = { ignored: "Ignored", unknown: "None of my classes" };

export function count(number, noun) {
  const ending = number === 1 ? "" : noun.endsWith("s") ? "es" : "s";
  return `${number.toLocaleString("en")} ${noun}${ending}`;
}

export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1);
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** One time or a span, in seconds since 1970. Today's date is left out. */
export function when(first, last = first) {
  const isToday = new Date(first * 1000).toDateString() === new Date().toDateString();
  return (isToday ? CLOCK : DAY).formatRange(first * 1000, Math.max(first, last) * 1000);
}
