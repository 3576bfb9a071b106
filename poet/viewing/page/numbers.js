// Formats and bounds numbers.
const formatCompact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const formatInteger = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const formatNumber = (value) => (typeof value !== "number" ? String(value ?? "none") : Math.abs(value) >= 1e4 ? formatInteger(value) : String(Number(value.toPrecision(4))));
const formatPercent = (fraction) => `${Number((100 * fraction).toFixed(1))}%`;
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const getRange = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
