// Elements are built, never parsed, so a name can only ever be text.

const invisible = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

// Shows what could reorder or hide the text around it.
export const visible = (text) => String(text).replace(invisible, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

const absent = (v) => v === undefined || v === null || v === false || v === '';

// h('p.note', {title}, ...children). An absent child or attribute is left out.
export function h(tag, ...children) {
  const [name, ...classes] = tag.split('.');
  const el = document.createElement(name || 'div');
  if (classes.length) el.className = classes.join(' ');
  for (const child of children.flat(Infinity)) {
    if (absent(child)) continue;
    if (child instanceof Node) el.append(child);
    else if (typeof child === 'object') setAll(el, child);
    else el.append(visible(child));
  }
  return el;
}

function setAll(el, attributes) {
  for (const [key, value] of Object.entries(attributes)) {
    if (absent(value)) continue;
    if (key === 'style') el.style.cssText = value;
    else if (key.startsWith('on')) el[key] = value;
    else if (key === 'value') el.value = value;
    else el.setAttribute(key, value === true ? '' : visible(value));
  }
}

const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.('data-key') ?? node.id ?? ''}`;

// Changes only what differs, so that focus, a selection and open details outlast each refresh.
export function patch(parent, wanted) {
  const old = new Map();
  for (const node of parent.childNodes) {
    const key = keyOf(node);
    old.has(key) ? old.get(key).push(node) : old.set(key, [node]);
  }
  const nodes = wanted.filter(Boolean).map((next) => {
    const node = old.get(keyOf(next))?.shift();
    return node ? update(node, next) : next;
  });
  for (const unused of old.values()) unused.forEach((node) => node.remove());
  const focused = document.activeElement;
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // a move drops it
}

function update(node, next) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== next.data) node.data = next.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === 'open' || value === node.getAttribute(name)) continue;
    if (name === 'style') node.style.cssText = next.style.cssText;
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  for (const handler of ['onclick', 'oninput', 'onsubmit']) node[handler] = next[handler];
  if (node instanceof HTMLInputElement && node.value !== next.value) node.value = next.value;
  patch(node, [...next.childNodes]);
  return node;
}
