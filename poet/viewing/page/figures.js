// A figure has a title, an optional legend, and a button that saves it as a standalone SVG file.
const EXPORTED_PROPERTIES = ["fill", "stroke", "stroke-width", "stroke-opacity", "stroke-dasharray", "stroke-linecap", "stroke-linejoin", "font-size", "text-anchor"];
const formatFileName = (title) => `${title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "")}.svg`;
const createSaveButton = (title, getText, label = "Save SVG") =>
  createButton(label, async () => downloadText(await getText(), formatFileName(title), "image/svg+xml"), { class: "save-svg", "aria-label": `${label}: ${title}` });

// `getDrawing` returns the SVG element to save. `legend` is a list of {name, colour}.
function createFigure(title, content, getDrawing, legend = [], { showsTitle = true } = {}) {
  const swatches = legend.map(({ name, colour }) => createHtml("span", {}, createHtml("i", { style: `background: var(--${colour})` }), name));
  const saveButton = createSaveButton(title, () => serialiseDrawing(title, getDrawing(), legend));
  const caption = createHtml("figcaption", {}, createHtml("b", {}, showsTitle && title), saveButton);
  return createHtml("figure", {}, caption, content, createHtml("div", { class: "legend" }, swatches));
}

// SVG editors read neither CSS variables nor color-mix(), so colours are converted to hexadecimal.
function createColourResolver() {
  const [context, cache] = [document.createElement("canvas").getContext("2d", { willReadFrequently: true }), new Map([["none", "none"]])];
  return (colour) => {
    if (!cache.has(colour)) {
      context.fillStyle = colour;
      context.fillRect(0, 0, 1, 1);
      cache.set(colour, `#${[...context.getImageData(0, 0, 1, 1).data.subarray(0, 3)].map((value) => value.toString(16).padStart(2, "0")).join("")}`);
    }
    return cache.get(colour);
  };
}

function serialiseDrawing(title, drawing, legend) {
  const { width: drawingWidth, height: drawingHeight } = drawing.viewBox.baseVal;
  const [width, height] = [Math.max(drawingWidth, 7 * title.length + 16), drawingHeight + 30 + 16 * legend.length];
  const copy = populateElement(drawing.cloneNode(true), { y: 24, width: drawingWidth, height: drawingHeight }, []);
  for (const element of copy.querySelectorAll(".cursor")) element.remove();
  const legendMarks = legend.flatMap(({ name, colour }, index) => [
    createSvg("rect", { x: 8, y: drawingHeight + 30 + 16 * index, width: 10, height: 10, style: `fill: var(--${colour})` }),
    createSvg("text", { x: 24, y: drawingHeight + 39 + 16 * index }, name),
  ]);
  const background = createSvg("rect", { width, height, style: "fill: var(--page)" });
  const heading = createSvg("text", { x: 8, y: 16, "font-weight": "bold" }, title);
  const root = createSvg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": "sans-serif" }, background, heading, copy, legendMarks);

  document.body.append(root); // Only an element in the document has computed styles.
  const [elements, resolveColour] = [[...root.querySelectorAll("*")], createColourResolver()];
  const styles = elements.map((element) => {
    const style = getComputedStyle(element);
    return EXPORTED_PROPERTIES.map((name) => [name, style.getPropertyValue(name)]);
  });
  root.remove();
  elements.forEach((element, index) => {
    for (const name of ["style", "class", "tabindex", "role"]) element.removeAttribute(name);
    for (const [name, value] of styles[index]) element.setAttribute(name, name === "fill" || name === "stroke" ? resolveColour(value) : value);
  });
  // XML has no representation of most control characters.
  return new XMLSerializer().serializeToString(root).replace(/[\0-\x08\x0B\x0C\x0E-\x1F]/g, "\uFFFD");
}
