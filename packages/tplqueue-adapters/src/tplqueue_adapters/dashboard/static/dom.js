// Builds elements, and updates a page in place. A string is always text here, never markup.

const SVG_TAGS = new Set(["svg", "path"]);
const SHOWN_ATTRIBUTES = new Set(["title", "aria-label"]);
// What is invisible, or turns the text around it. The two joiners are left, since scripts and emoji need them.
const CONTROLS = /(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escaped(character) {
  const code = character.codePointAt(0).toString(16);
  return ESCAPES[character] ?? (code.length > 4 ? `\\u{${code}}` : `\\u${code.padStart(4, "0")}`);
}

/** Write control characters as escapes, but for those in `kept`. */
export const visible = (text, kept = "") =>
  text.replace(CONTROLS, (found) => (kept.includes(found) ? found : escaped(found)));

/** `h("a.link.quiet", {href}, ...children)`. The attributes are optional, and empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value != null && value !== false) set(element, name, SHOWN_ATTRIBUTES.has(name) ? visible(value) : value);
    }
  }
  const kept = tag === "pre" ? "\n\t" : "";
  element.append(...present(children).map((child) => (typeof child === "string" ? visible(child, kept) : child)));
  return element;
}

const present = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

function set(element, name, value) {
  if (name === "style")
    element.style.cssText = value; // the security policy forbids the attribute
  else element.setAttribute(name, value);
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** Give `parent` these children. Nodes are kept where they can be, and with them focus, selection and scrolling. */
export function update(parent, children) {
  const unused = new Map();
  for (const node of parent.childNodes) {
    if (!unused.has(identity(node))) unused.set(identity(node), []);
    unused.get(identity(node)).push(node);
  }
  const nodes = present([children]).map((wanted) => patch(unused.get(identity(wanted))?.shift(), wanted));
  for (const node of [...unused.values()].flat()) node.remove();
  nodes.forEach((node, place) => {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

function patch(node, wanted) {
  if (!node) return wanted;
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name !== "open" && node.getAttribute(name) !== value) set(node, name, value); // the reader opens and closes
  }
  update(node, [...wanted.childNodes]);
  return node;
}
