// Describes elements, and brings the document into line with a description. What has not changed
// is not touched, so a refresh keeps the focus, the selection and typed text. A string only ever
// becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/** `name` is a tag with classes, such as "p.muted". A `key` ties an element to its subject. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const { key, ...props } = isProps(rest[0]) ? rest.shift() : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Description(tag, key, props, rest);
}

export function render(parent, content) {
  const wanted = identified(content);
  const existing = new Map();
  for (const node of [...parent.childNodes]) {
    const identity = described.get(node)?.identity;
    if (wanted.has(identity)) existing.set(identity, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = existing.get(identity) ?? create(parent, child);
    update(node, child, identity);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

class Description {
  constructor(tag, key, props, children) {
    Object.assign(this, { tag, key, props, children });
  }
}

function isProps(value) {
  return value?.constructor === Object;
}

// An absent child keeps its place in the count, so that its coming and going moves no sibling.
function identified(content, place = "", found = new Map()) {
  if (Array.isArray(content)) {
    content.forEach((child, index) => identified(child, `${place}/${child?.key == null ? index : `=${child.key}`}`, found));
  } else if (content instanceof Description) {
    found.set(`${place} ${content.tag} ${content.key}`, content);
  } else if (content != null && content !== false) {
    found.set(place, String(content));
  }
  return found;
}

function create(parent, child) {
  if (typeof child === "string") return document.createTextNode(child);
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function update(node, child, identity) {
  const before = described.get(node)?.props ?? {};
  described.set(node, { identity, props: child.props });
  if (typeof child === "string") {
    if (node.data !== child) node.data = child;
    return;
  }
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name === "value") node.value = value ?? "";
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  render(node, child.children);
}
