// Numbers and names, worded as on the command line.

export const number = (count) => count.toLocaleString("en-US");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const word = (camelCase) => camelCase.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const keyOf = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

export const sum = (items, count) => items.reduce((total, item) => total + count(item), 0);

export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

export function tally(counts) {
  return Object.entries(counts)
    .map(([kind, count]) => `${number(count)} ${word(kind)}`)
    .join(", ");
}

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function lag(following) {
  if (!following) return "not following";
  return `${following.behindSeconds.toFixed(1)} s${following.wouldSweep ? "; a takeover would run every key" : ""}`;
}
