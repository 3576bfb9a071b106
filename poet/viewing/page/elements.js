// Creates DOM elements. Text is always inserted as text, never as markup.
const getElement = (id) => document.getElementById(id);

// An attribute whose value is a function is an event handler. Children that are null or false are skipped.
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child !== null && child !== false) element.append(child);
  return element;
}

const createHtml = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const createButton = (label, onclick, attributes = {}) => createHtml("button", { type: "button", onclick, ...attributes }, label);

// Entries whose value is null or empty are omitted.
const createDefinitions = (entries) =>
  entries.filter(([, value]) => (value ?? "") !== "").map(([name, value]) => createHtml("div", {}, createHtml("dt", {}, name), createHtml("dd", {}, value)));

const mixColours = (from, to, fraction) => `color-mix(in oklab, var(--${to}) ${Math.round(100 * fraction)}%, var(--${from}))`;
