// Line and scatter charts, which report the nearest values under the pointer or the keyboard cursor.
const CHART = { width: 390, height: 216, left: 44, right: 374, top: 8, bottom: 180 };
const STEPS_LABEL = "environment steps";

function computeTicks(low, high) {
  const rawStep = (high - low) / 5;
  const unit = 10 ** Math.floor(Math.log10(rawStep));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rawStep);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step || 0);
}

function createScale(values, start, end) {
  const [low, maxValue] = getRange([0, ...values]);
  const high = maxValue > low ? maxValue : low + 1;
  const ticks = computeTicks(low, high).filter((tick) => Number.isInteger(tick) || !values.every(Number.isInteger));
  return { ticks, toPixels: (value) => Number((start + ((end - start) * (value - low)) / (high - low)).toFixed(1)) };
}

// A series is {name, colour, points, isScatter}. A point is [x, y], or in a scatter series [x, y, pair].
function drawChart(title, allSeries, { xLabel = STEPS_LABEL, formatY = formatNumber, formatTick = formatCompact, yValues = [] } = {}) {
  const series = allSeries
    .map((entry) => ({ ...entry, points: entry.points.filter(([x, y]) => x !== null && y !== null) }))
    .filter(({ points }) => points.length);
  if (!series.length) return null;
  const points = series.flatMap((entry) => entry.points);
  const xScale = createScale([...points.map(([x]) => x), xLabel === STEPS_LABEL ? runStatus.env_steps : 0], CHART.left, CHART.right);
  const yScale = createScale([...points.map(([, y]) => y), ...yValues], CHART.bottom, CHART.top);
  const toPixels = ([x, y]) => [xScale.toPixels(x), yScale.toPixels(y)];
  const drawSeries = ({ points, colour, isScatter }) => {
    const hasDots = isScatter || points.length === 1;
    const d = hasDots ? points.map((point) => `M${toPixels(point)}h0`).join("") : `M${points.map(toPixels).join("L")}`;
    return createSvg("path", { class: hasDots ? "dots" : "curve", d, style: `stroke: var(--${colour})` });
  };
  const drawing = createSvg(
    "svg",
    { class: "chart", viewBox: `0 0 ${CHART.width} ${CHART.height}`, tabindex: 0, role: "application", "aria-label": `${title}. Arrow keys read its values.` },
    yScale.ticks.flatMap((tick) => [
      createSvg("line", { x1: CHART.left, x2: CHART.right, y1: yScale.toPixels(tick), y2: yScale.toPixels(tick) }),
      createSvg("text", { x: CHART.left - 6, y: yScale.toPixels(tick) + 4, "text-anchor": "end" }, formatTick(tick)),
    ]),
    xScale.ticks.map((tick) => createSvg("text", { x: xScale.toPixels(tick), y: CHART.bottom + 16, "text-anchor": "middle" }, formatCompact(tick))),
    createSvg("text", { x: (CHART.left + CHART.right) / 2, y: CHART.bottom + 31, "text-anchor": "middle" }, xLabel),
    series.map(drawSeries),
  );
  const readout = createHtml("output", { class: "readout" });
  const formatX = (x) => (xLabel === STEPS_LABEL ? `${formatInteger(x)} steps` : `${xLabel} ${formatNumber(x)}`);
  attachCursor(drawing, readout, () => listCursorTargets(series, toPixels, formatX, formatY), series.some((entry) => entry.isScatter));
  const legend = series.length > 1 ? series : [];
  return createFigure(title, createHtml("div", { class: "chart-area" }, drawing, readout), () => drawing, legend);
}

// Returns {positions, text, pair} for each dot, and for each x at which any line has a point.
function listCursorTargets(series, toPixels, formatX, formatY) {
  const [targets, entriesByX] = [[], new Map()];
  for (const { name, points, isScatter } of series) {
    for (const [x, y, pair] of points) {
      if (isScatter) targets.push({ positions: [toPixels([x, y])], pair, text: `${formatPairName(pair)}, ${pair.state}: ${formatY(y)} at ${formatX(x)}` });
      else entriesByX.set(x, (entriesByX.get(x) ?? new Map()).set(name, y));
    }
  }
  for (const [x, values] of entriesByX) {
    const text = `${formatX(x)}: ${[...values].map(([name, y]) => `${name} ${formatY(y)}`).join(", ")}`;
    targets.push({ positions: [...values.values()].map((y) => toPixels([x, y])), text });
  }
  return targets.sort((one, other) => one.positions[0][0] - other.positions[0][0]);
}

function attachCursor(drawing, readout, listTargets, usesBothAxes) {
  const cursor = drawing.appendChild(createSvg("g", { class: "cursor" }));
  let [targets, index] = [null, null];
  const getTargets = () => (targets ??= listTargets());
  const moveCursor = (newIndex) => {
    index = newIndex === null ? null : clamp(newIndex, 0, getTargets().length - 1);
    const { positions = [], text = "" } = index === null ? {} : targets[index];
    cursor.replaceChildren(...positions.map(([cx, cy]) => createSvg("circle", { cx, cy, r: 5 })));
    readout.textContent = text;
  };
  const moveToPointer = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(drawing.getScreenCTM().inverse());
    const distances = getTargets().map(({ positions: [[targetX, targetY]] }) => Math.hypot(targetX - x, usesBothAxes ? targetY - y : 0));
    moveCursor(distances.indexOf(getRange(distances)[0]));
  };
  const selectTarget = () => targets?.[index]?.pair && selectPair(targets[index].pair.id);
  drawing.onpointermove = drawing.onpointerdown = moveToPointer;
  drawing.onpointerleave = () => document.activeElement === drawing || moveCursor(null);
  drawing.onclick = (event) => {
    moveToPointer(event);
    selectTarget();
  };
  drawing.onkeydown = (event) => {
    const newIndex = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: Infinity }[event.key];
    if (event.key === "Enter") selectTarget();
    if (newIndex === undefined || event.altKey) return;
    event.preventDefault();
    moveCursor(newIndex);
  };
  drawing.onfocus = () => moveCursor(index ?? Infinity);
  drawing.onblur = () => moveCursor(null);
}

function drawRewardWeights(weights) {
  const entries = Object.entries(weights);
  const scale = 45 / Math.max(...entries.map(([, weight]) => Math.abs(weight)), 1);
  const marks = entries.flatMap(([name, weight], row) => [
    createSvg("text", { x: 0, y: 14 * row + 11 }, name),
    createSvg("text", { x: 270, y: 14 * row + 11, "text-anchor": "end" }, weight.toFixed(2)),
    createSvg("rect", { x: 175 + scale * Math.min(weight, 0), y: 14 * row + 3, width: scale * Math.abs(weight), height: 9, style: `fill: var(--${weight < 0 ? "highlight" : "accent"})` }),
  ]);
  const drawing = createSvg("svg", { viewBox: `0 0 270 ${14 * entries.length + 2}` }, marks);
  return createFigure("Evolved reward", drawing, () => drawing);
}
