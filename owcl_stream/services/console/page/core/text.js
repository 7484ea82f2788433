// Text formatting that the views share.

export const ROLE_NAMES = { ignored: "Ignored", unknown: "None of my classes" };

/** What an answer or a verdict calls a thing. */
export const answerName = ({ role, label }) => label ?? `“${ROLE_NAMES[role]}”`;

/** Equal for names that the learner takes as one class. */
export const nameKey = (name) =>
  name.normalize("NFKC").toUpperCase().toLowerCase().trim().replace(/\s+/g, " ");

export function count(number, noun) {
  const ending = number === 1 ? "" : noun.endsWith("s") ? "es" : "s";
  return `${number.toLocaleString("en")} ${noun}${ending}`;
}

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DATE_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Formats a time or a range, given in seconds since 1970. Today's date is left out. */
export function formatTime(first, last = first) {
  const isToday = new Date(first * 1000).toDateString() === new Date().toDateString();
  return (isToday ? TIME : DATE_TIME).formatRange(first * 1000, Math.max(first, last) * 1000);
}
