// Views are trees made by `h`, and `render` makes the page match one.
// A string only ever becomes a text node or an attribute's value, never markup.

/** `h("button.quiet", {onclick}, "Undo")`. A `key` keeps an element's identity as its list changes. */
export function h(selector, props, ...children) {
  return { selector, props: props ?? {}, children };
}

const drawn = new WeakMap(); // from a node to its key and props

export function render(parent, ...children) {
  const before = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  const nodes = keyed(children, "").map(([key, child]) => update(before.get(key), key, child));
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function keyed(children, path) {
  return children.flatMap((child, at) => {
    if (Array.isArray(child)) return keyed(child, `${path}${at}/`);
    if (child == null || typeof child === "boolean" || child === "") return [];
    return [[`${path}${child.props?.key ?? at} ${child.selector}`, child]];
  });
}

function update(node, key, child) {
  if (!child.selector) {
    node ??= document.createTextNode("");
    if (node.data !== String(child)) node.data = child;
  } else {
    if (!node) {
      const [tag, ...classes] = child.selector.split(".");
      node = document.createElement(tag);
      if (classes.length) node.className = classes.join(" ");
      child.props.made?.(node);
    }
    const old = drawn.get(node)?.props ?? {};
    for (const name in { ...old, ...child.props }) {
      if (old[name] !== child.props[name]) set(node, name, child.props[name]);
    }
    render(node, ...child.children);
  }
  drawn.set(node, { key, props: child.props });
  return node;
}

function set(element, name, value) {
  if (name === "key" || name === "made") return;
  if (name.startsWith("on")) element[name] = value;
  else if (name.startsWith("--")) element.style.setProperty(name, value ?? "");
  else if (value == null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else element.setAttribute(name, value);
}

const parts = new Map(); // from an element's id to its view
const due = new Set();
let timer;

export function mount(id, view) {
  parts.set(id, view);
}

/** Draws these parts, or all, once the code that is running has finished. */
export function redraw(...ids) {
  queueMicrotask(draw);
  for (const id of ids.length ? ids : parts.keys()) due.add(id);
}

/** Draws these parts along with the next that are drawn, as each painting has its cost. */
export function redrawSoon(...ids) {
  timer ??= setTimeout(draw, 600);
  for (const id of ids) due.add(id);
}

export function draw() {
  timer = clearTimeout(timer);
  const focused = document.activeElement;
  const ids = [...due];
  due.clear();
  for (const id of ids) render(document.getElementById(id), parts.get(id)());
  if (document.activeElement === document.body) focused?.focus({ preventScroll: true }); // it moved
}
