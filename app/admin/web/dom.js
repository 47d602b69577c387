// Builds and updates elements. Text only ever becomes text nodes, never markup.

const svgTags = new Set(['svg', 'path', 'line']);
const handlers = ['onclick', 'onsubmit', 'onchange', 'oninput', 'onpointermove', 'onpointerleave'];

// These would hide or reorder the text around them.
const invisible = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const spell = character => '\\u' + character.charCodeAt(0).toString(16).padStart(4, '0');

// h('a.button.small', {href}, 'text') makes an element. The attributes are optional,
// and children that are false, null or undefined are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (name === 'style') for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (present(value)) element.setAttribute(name, value === true ? '' : value);
  }
  for (const child of children.flat(Infinity).filter(present)) {
    element.append(child instanceof Node ? child : String(child).replace(invisible, spell));
  }
  return element;
}

const present = value => value !== false && value !== null && value !== undefined;

// render changes only what differs, so that focus, selection and scrolling outlast a refresh.
// Elements with a data-key keep their identity when a list moves.
export function render(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, h('div', children));
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({preventScroll: true});
}

const identity = node => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ''}`;

function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = [...model.childNodes].map(node => patch(spare.get(identity(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function patch(node, model) {
  if (!node) return model;
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (value === node.getAttribute(name) || name === 'open') continue;
    if (name === 'style') node.style.cssText = model.style.cssText; // the security policy forbids the attribute
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  for (const name of handlers) node[name] = model[name];
  const value = model.value;
  patchChildren(node, model);
  if (node.matches('input, select') && node !== document.activeElement) node.value = value;
  return node;
}
