// The score of each agent on each environment, as a table and as the drawing that is saved.
function initialiseMatrix({ agents, environments, scores, episodeCount }) {
  const [low, high] = getRange(scores.flat());
  const decimals = clamp(2 - Math.floor(Math.log10(Math.max(-low, high) || 1)), 0, 4);
  const formatScore = new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: "negative" }).format;
  const getColour = (score) => mixColours("matrix-low", "matrix-high", (score - low) / (high - low || 1));
  const createRow = (row, index) =>
    createHtml(
      "tr",
      {},
      createHtml("th", { scope: "row" }, createPairLink(agents[index], `Agent ${agents[index]}`)),
      row.map((score, column) => createHtml("td", { class: agents[index] === environments[column] ? "own" : "", style: `background: ${getColour(score)}` }, formatScore(score))),
    );
  const headings = environments.map((id) => createHtml("th", { scope: "col" }, createPairLink(id)));
  const table = createHtml("table", {}, createHtml("tr", {}, createHtml("th", { scope: "col" }, "Environment"), headings), scores.map(createRow));

  const drawMatrix = () => {
    const [left, cellWidth, cellHeight] = [84, 46, 24];
    const createLabel = (column, row, text) =>
      createSvg("text", { x: column < 0 ? left / 2 : left + (column + 0.5) * cellWidth, y: (row + 1) * cellHeight + 16, "text-anchor": "middle", style: "fill: var(--text)" }, text);
    const cells = scores.flatMap((rowScores, row) => [
      createLabel(-1, row, `Agent ${agents[row]}`),
      ...rowScores.flatMap((score, column) => [
        createSvg("rect", { x: left + column * cellWidth, y: (row + 1) * cellHeight, width: cellWidth, height: cellHeight, style: `fill: ${getColour(score)}` }),
        createLabel(column, row, formatScore(score)),
      ]),
    ]);
    const viewBox = `0 0 ${left + environments.length * cellWidth} ${(agents.length + 1) * cellHeight}`;
    return createSvg("svg", { viewBox }, ["Environment", ...environments].map((label, index) => createLabel(index - 1, -1, String(label))), cells);
  };
  getElement("matrix-section").hidden = false;
  getElement("matrix").append(createFigure("Agents by environments", createHtml("div", { class: "scrolling" }, table), drawMatrix, [], { showsTitle: false }));
  getElement("matrix-note").textContent =
    `Mean return over ${formatCount(episodeCount, "start")} of each pair's best agent, on ${environments.length} of the ` +
    `${formatInteger(pairs.length)} environments, easiest first. An agent's own environment is in bold.`;
}
