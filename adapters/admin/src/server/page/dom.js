// Describes elements, and brings the document in line with a description.
// A string only ever becomes a text node. Elements are kept, and with them focus, selection and open details.

// Controls but for tab and newline, bidi overrides, and whatever else has no glyph.
const UNSEEN = /((?:(?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+)/gu;

const drawn = new WeakMap();

const spelled = (run) => Array.from(run, (char) => `\\u{${char.codePointAt(0).toString(16)}}`).join("");

export const printable = (text) => text.replace(UNSEEN, spelled);

// `selector` is a tag and its classes, as in "td.number". `key` tells an element from its siblings.
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key, class: more, ...rest } = properties ?? {};
  const names = [...classes, more].filter(Boolean).join(" ");
  return {
    tag,
    key: `${tag}:${key ?? classes}`,
    properties: { ...rest, class: names || null },
    children: flat(children),
  };
}

function flat(children) {
  const present = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  return present.flatMap((child) => (typeof child === "object" ? child : pieces(String(child))));
}

function pieces(text) {
  const piece = (part, index) => (index % 2 ? h("span.unseen", null, spelled(part)) : part);
  return text.split(UNSEEN).map(piece).filter(Boolean);
}

export function draw(root, ...children) {
  const focused = document.activeElement;
  drawChildren(root, flat(children));
  // An element that moves among its siblings loses focus.
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
}

function drawChildren(parent, children) {
  const spare = Map.groupBy([...parent.childNodes], (node) => drawn.get(node)?.key);
  const create = (child) => (child.tag ? document.createElement(child.tag) : document.createTextNode(""));
  const nodes = children.map((child) => spare.get(child.key)?.shift() ?? create(child));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    const child = children[index];
    if (child.tag) drawElement(node, child);
    else if (node.data !== child) node.data = child;
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}

function drawElement(element, description) {
  const [before, after] = [drawn.get(element)?.properties ?? {}, description.properties];
  drawn.set(element, description);
  drawChildren(element, description.children);
  for (const name of Object.keys({ ...before, ...after })) {
    if (before[name] !== after[name]) set(element, name, after[name]);
  }
}

function set(element, name, value) {
  if (name.startsWith("on") || name === "checked" || name === "selected") element[name] = value ?? null;
  // Assigning the same text would move the caret.
  else if (name === "value" && element.localName === "input") element.value === value || (element.value = value ?? "");
  else if (name.startsWith("--")) element.style.setProperty(name, value);
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : printable(String(value)));
}
