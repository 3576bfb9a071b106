// The view of a run that trains one agent on many levels.
const STATE_COLOURS = { unsolved: "series-2", solved: "series-6", mastered: "series-3" };

const listLevelSeries = (getX, getY) =>
  Object.entries(STATE_COLOURS).map(([name, colour]) => {
    const points = levels.filter((level) => level.state === name).map((level) => [getX(level), getY(level), level]);
    return { name, colour, points, isScatter: true };
  });

function showLevelChart() {
  const series = listLevelSeries(fields.get(view.x).getValue, fields.get(view.y).getValue);
  getElement("level-chart").replaceChildren(drawChart(`Levels by ${view.y} and ${view.x}`, series, { xLabel: view.x }) ?? "");
}

function drawGeneChart([name, means]) {
  const series = listLevelSeries((level) => level.admittedSteps, (level) => (Object.hasOwn(level.numericGenes, name) ? level.numericGenes[name] : 0));
  return drawChart(`Gene: ${name}`, [...series, { name: "mean", colour: "text", points: means }]) ?? "";
}

function initialiseCurriculum() {
  getElement("curriculum-section").hidden = false;
  for (const axis of ["x", "y"]) {
    getElement(axis).append(...numericFieldNames.map((name) => new Option(name, name)));
    getElement(axis).onchange = (event) => updateView({ [axis]: event.target.value });
  }
  getElement("gene-charts").append(...Object.entries(data.geneMeans).map(drawGeneChart));
  watchView(["x", "y"], showLevelChart);
}
