// Finding and making elements. Text always stays text, and never becomes markup.

/** @typedef {Node | string | false | 0 | null | undefined} Child  A falsy child is left out. */
/** @typedef {Record<string, unknown>} Attributes  A function becomes an event handler. */

/**
 * Give the element that has this id.
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`The page has no element "${id}".`);
  return element;
}

/**
 * Give the element that has this id, where more than an HTMLElement's properties are needed.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} kind  Such as HTMLInputElement.
 * @returns {T}
 */
export function typedById(id, kind) {
  const element = byId(id);
  if (!(element instanceof kind)) throw new Error(`The element "${id}" is no ${kind.name}.`);
  return element;
}

/**
 * Make an HTML element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * Make an SVG element.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS(byId("shapes").namespaceURI, tag), attributes, children);
}

/**
 * Replace what an element holds.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

/**
 * Read the JSON that the server put into the element with this id.
 * @param {string} id
 * @returns {any}
 */
export function embedded(id) {
  return JSON.parse(byId(id).textContent ?? "");
}

/**
 * Have the browser save a file.
 * @param {string} name
 * @param {Blob} content
 */
export function download(name, content) {
  const link = html("a", { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/**
 * Set a new element's attributes and children, and give it back.
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return children.flatMap((child) => (child ? [child] : []));
}
