// The run's pairs, and the named fields by which they are searched, sorted, plotted and exported.
const { status: runStatus, pairs } = data;
const pairsById = new Map(pairs.map((pair) => [pair.id, pair]));
const levels = pairs.filter((pair) => pair.isLevel);
const isSolved = (pair) => pair.state === "solved" || pair.state === "mastered";
const compareByDifficulty = (one, other) => other.level - one.level || other.difficulty - one.difficulty;
const formatPairName = (pair) => `${pair.isLevel ? "Level" : "Pair"} ${pair.id}`;
const formatState = (pair) => (pair.successRate === null ? pair.state : `${pair.state}, ${formatPercent(pair.successRate)} success`);

const PREDICATES = new Map(
  Object.entries({
    all: () => true,
    mastered: (pair) => pair.state === "mastered",
    solved: isSolved,
    unsolved: (pair) => !isSolved(pair),
    active: (pair) => pair.retired === null,
    retired: (pair) => pair.retired !== null,
    challenging: (pair) => pair.level > 0,
    novel: (pair) => pair.novel,
  }),
);

// Returns a map from each field's name to {getValue, isNumeric}. A pair that lacks a numeric gene has the value 0.
function buildFields() {
  const fields = new Map();
  const addField = (name, getValue) => {
    const isNumeric = pairs.every((pair) => typeof getValue(pair) !== "string");
    if (pairs.some((pair) => getValue(pair) !== null)) fields.set(name, { getValue, isNumeric });
  };
  const addRecordFields = (prefix, key, getValue) => {
    for (const name of new Set(pairs.flatMap((pair) => Object.keys(pair[key])))) {
      addField(fields.has(name) ? `${prefix} ${name}` : name, (pair) => getValue(pair, name));
    }
  };
  const getOwnValue = (record, name) => (Object.hasOwn(record, name) ? record[name] : null);
  for (const name of ["id", "parent", "donor", "environment", "state", "score"]) addField(name, (pair) => pair[name]);
  addField("success rate", (pair) => pair.successRate);
  addField("class", (pair) => pair.level);
  for (const name of ["difficulty", "admitted", "solved", "mastered", "retired", "learner", "mutation"]) addField(name, (pair) => pair[name]);
  const numericGeneNames = new Set(pairs.flatMap((pair) => Object.keys(pair.numericGenes)));
  addRecordFields("gene", "genes", (pair, name) => getOwnValue(pair.numericGenes, name) ?? getOwnValue(pair.genes, name) ?? (numericGeneNames.has(name) ? 0 : null));
  addRecordFields("metric", "metrics", (pair, name) => {
    const value = getOwnValue(pair.metrics, name);
    return value === null ? null : Number(value);
  });
  return fields;
}
const fields = buildFields();
const numericFieldNames = [...fields.keys()].filter((name) => fields.get(name).isNumeric);
