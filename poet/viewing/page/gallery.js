// The entry point of a gallery page: shows the sections that apply to this run.
function listTotals() {
  const environments = levels.length ? levels : pairs;
  const hasRates = environments.some((pair) => pair.successRate !== null);
  const heldOutReturn = data.heldOut[0]?.returns.at(-1)?.[1];
  const solvedClasses = environments.filter(isSolved).map((pair) => pair.level);
  const counts = [
    [levels.length ? "levels" : "environments", formatInteger(environments.length)],
    ["solved", formatInteger(solvedClasses.length)],
    ["mastered", hasRates ? formatInteger(environments.filter(PREDICATES.get("mastered")).length) : null],
    ["transfers", runStatus.transfers || null],
    ["ANNECS", runStatus.annecs || null],
    ["hardest solved", data.classNames[getRange(solvedClasses)[1]]],
    ["hardest mastered", data.classNames[getRange(environments.filter(PREDICATES.get("mastered")).map((pair) => pair.level))[1]]],
  ];
  return [
    ["steps", formatCompact(runStatus.env_steps)],
    ["minutes", (runStatus.seconds / 60).toFixed(1)],
    ["iteration", formatInteger(runStatus.iteration)],
    ...(pairs.length > 1 ? counts : []),
    ["held-out return", heldOutReturn === undefined ? null : formatNumber(heldOutReturn)],
  ];
}

function showReport(rows) {
  const createRow = (tag, cells) => createHtml("tr", {}, cells.map((cell) => createHtml(tag, {}, String(cell ?? ""))));
  getElement("report-section").hidden = false;
  getElement("report").append(createRow("th", Object.keys(rows[0])), ...rows.map((row) => createRow("td", Object.values(row))));
}

getElement("totals").append(...createDefinitions(listTotals()));
if (pairs.length) {
  if (levels.length) initialiseCurriculum();
  else if (pairs.length > 1) initialiseTree();
  initialiseSelection();
  initialiseProgress();
  initialiseLineage();
  initialiseEnvironments();
  if (runStatus.report.length) showReport(runStatus.report);
  if (data.matrix) initialiseMatrix(data.matrix);
  addEventListener("hashchange", applyAddress);
  addEventListener("pageshow", applyAddress);
  applyAddress();
} else {
  getElement("empty").hidden = false;
  for (const section of document.querySelectorAll("section")) section.hidden = true;
}
