/**
 * The part of the page's script that changes the document. It keeps the nodes that are there, because replacing one
 * loses the selection, the focus and the open details within it. Text enters the page only as text nodes.
 */
export const DOM_SCRIPT = String.raw`
const find = (selector) => document.querySelector(selector);
const plain = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, '\ufffd');
// Text nodes that are out of date, because the reader has selected them.
const held = new Set();

// An element is kept from one refresh to the next if its tag and its key stay the same.
function element(tag, content, { key = '', className = '', label } = {}) {
  const node = Object.assign(document.createElement(tag), { key });
  if (className) node.className = className;
  if (label) node.dataset.label = label;
  node.append(...[content].flat().map((part) => (typeof part === 'string' ? plain(part) : part)));
  return node;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function isHolding() {
  for (const node of held) if (!node.isConnected || !isSelected(node)) held.delete(node);
  return held.size > 0;
}

function update(node, wanted) {
  if (node.nodeType !== Node.TEXT_NODE) {
    if (node.className !== wanted.className) node.className = wanted.className;
    return updateChildren(node, [...wanted.childNodes]);
  }
  held.delete(node);
  if (node.data === wanted.data) return;
  if (isSelected(node)) held.add(node);
  else node.data = wanted.data;
}

function updateChildren(parent, wanted) {
  const spare = [...parent.childNodes];
  const children = wanted.map((one) => {
    const place = spare.findIndex((old) => old.nodeName === one.nodeName && old.key === one.key);
    if (place < 0) return one;
    const [old] = spare.splice(place, 1);
    update(old, one);
    return old;
  });
  for (const old of spare) old.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

const show = (selector, content) => updateChildren(find(selector), [...element('div', content).childNodes]);

// For what must be true at every moment, even while it is selected.
function showNow(selector, text) {
  if (find(selector).textContent !== plain(text)) find(selector).textContent = plain(text);
}
`;
