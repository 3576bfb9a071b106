// The curves of the whole run, of the held-out suite, and of the selected pair.
const MAX_COURSE_CURVES = 8;
const PERCENT_AXIS = { formatY: formatPercent, formatTick: formatPercent, yValues: [1, 0.5] };

function drawHeldOutCharts() {
  const listSeries = (key) =>
    data.heldOut
      .slice(0, MAX_COURSE_CURVES + 1)
      .map((curve, index) => ({ name: index ? curve.name : `mean of ${data.heldOut.length - 1}`, colour: index ? `series-${index}` : "text", points: curve[key] }))
      .reverse();
  return [drawChart("Held-out return", listSeries("returns")), drawChart("Held-out success rate", listSeries("successRates"), PERCENT_AXIS)];
}

// `events` are [steps, difficulty]. Returns the step curve of `update` applied to them in turn, starting from 0.
function accumulateEvents(events, update) {
  if (!events.length) return [];
  let value = 0;
  const points = events.flatMap(([steps, difficulty]) => [[steps, value], [steps, (value = update(value, difficulty))]]);
  return [[0, 0], ...points, [runStatus.env_steps, value]];
}

function drawRunCharts() {
  const { solved, annecs, mean_score: meanScore, best_score: bestScore } = data.metrics;
  const hasSolutions = pairs.length > 1 && data.solutions.length > 0;
  const hasDifficulty = data.solutions.some(([, difficulty]) => difficulty > 0);
  const difficultySeries = [
    { name: "solved", colour: "series-2", points: accumulateEvents(data.solutions, Math.max) },
    { name: "mastered", colour: "series-3", points: accumulateEvents(data.masteries, Math.max) },
  ];
  const countSeries = [
    { name: "solved", colour: "series-2", points: solved },
    { name: "mastered", colour: "series-3", points: accumulateEvents(data.masteries, (count) => count + 1) },
    { name: "ANNECS", colour: "accent", points: runStatus.annecs ? annecs : [] },
  ];
  const scoreSeries = [{ name: "mean", colour: "series-2", points: meanScore }, { name: "best", colour: "accent", points: bestScore }];
  return [
    hasSolutions && drawChart("Environments solved", countSeries),
    hasSolutions && hasDifficulty && drawChart("Hardest difficulty solved", difficultySeries),
    pairs.length > 1 && drawChart("Scores of active environments", scoreSeries),
  ];
}

function explainScore(pair) {
  const peak = formatNumber(getRange(pair.curve.map(([, score]) => score ?? -Infinity))[1]);
  const score = formatNumber(pair.score);
  if (pair.scoreSource === "measured") {
    const curveNote = pair.curve.length ? " The curve is that of earlier versions of the agent." : "";
    return `The score of level ${pair.id}, ${score}, is the current agent's mean over ${formatCount(pair.startCount, "whole episode")}.${curveNote}`;
  }
  if (pair.scoreSource !== "best" || !pair.curve.length || peak === score) return "";
  const cause =
    pair.solved === null
      ? "is that of the policy that was kept"
      : "comes from the separate confirming test of the policy that was kept, which is replaced only by one that passes that test too";
  return `The curve peaks at ${peak}, but each point is a noisy mean of a few starts. The best score, ${score}, ${cause}.`;
}

function showPairChart() {
  const pair = getSelectedPair();
  const chart = drawChart(`Score of ${formatPairName(pair).toLowerCase()}`, [{ name: "score", colour: "accent", points: pair.curve }]);
  getElement("pair-chart").replaceChildren(chart ?? "");
  getElement("score-note").textContent = explainScore(pair);
}

function initialiseProgress() {
  getElement("held-out-charts").append(...drawHeldOutCharts().filter(Boolean));
  getElement("run-charts").append(...drawRunCharts().filter(Boolean));
  watchView(["pair"], showPairChart);
}
