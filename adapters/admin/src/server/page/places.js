// How far each entry of the browser's history was scrolled. The browser's own memory acts before a view has its answers.

/** @type {Map<string, number>} */
const places = new Map();
let entry = "";
/** @type {number | undefined} */
let owed;

history.scrollRestoration = "manual";
addEventListener("scroll", () => owed === undefined && places.set(entry, scrollY));

/** Notes a move to another entry, and says whether it is one that was shown before. */
export function arrive() {
  entry = history.state?.entry ?? String(Math.random());
  history.replaceState({ entry }, "");
  owed = places.get(entry);
  places.set(entry, owed ?? scrollY);
  return owed !== undefined;
}

/** For when the view is whole. */
export function restorePlace() {
  if (owed !== undefined) scrollTo(0, owed);
  owed = undefined;
}
