// Builds elements. A string only ever becomes a text node, so nothing needs escaping.

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Partial<HTMLElementTagNameMap[K]>} [properties] a class list, or properties
 * @param {Child[]} children
 */
export function h(tag, properties = "", ...children) {
  const element = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(element, properties);
  else if (properties) element.className = properties;
  return fill(element, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return fill(element, children);
}

/**
 * Replaces the children of an element.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...flatten(children));
  return element;
}

/**
 * Like fill, but leaves alone whatever has not changed, so that focus and selected text outlive
 * a refresh. A node that stays keeps its old event handlers.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const nodes = flatten(children);
  nodes.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.appendChild(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}

/** @param {Child} child @returns {Node[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (!child) return [];
  return [typeof child === "string" ? new Text(child) : child];
}
