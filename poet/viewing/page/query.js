// Parses a search such as `gap > 5 not solved or stump`. Adjacent terms must all match, and `or` separates alternatives.
class QueryError extends Error {}

const COMPARATORS = {
  "<": (value, bound) => value < bound,
  "<=": (value, bound) => value <= bound,
  ">": (value, bound) => value > bound,
  ">=": (value, bound) => value >= bound,
  "=": (value, bound) => value === bound,
  "!=": (value, bound) => value !== bound,
};
const OPERATOR_ALIASES = { "==": "=", "≤": "<=", "≥": ">=", "≠": "!=", "=>": ">=", "=<": "<=", "<>": "!=" };
const OPERATOR_PATTERN = /^[<>=≤≥≠]|^!=/;
const normaliseFieldName = (name) => name.toLowerCase().replace(/[\s_-]+/g, " ");
const fieldsByNormalisedName = new Map([...fields].map(([name, field]) => [normaliseFieldName(name), field]));
const removeQuotes = (token) => token.replace(/^"|"$/g, "");

function parseComparison(name, operatorToken, operand) {
  const field = fieldsByNormalisedName.get(normaliseFieldName(name));
  const compare = COMPARATORS[OPERATOR_ALIASES[operatorToken] ?? operatorToken];
  if (!field) throw new QueryError(`There is no field “${name}”. The fields are: ${[...fields.keys()].join(", ")}.`);
  if (!compare) throw new QueryError(`There is no operator “${operatorToken}”. The operators are: ${Object.keys(COMPARATORS).join(" ")}`);
  if (operand === undefined) throw new QueryError(`“${name} ${operatorToken}” needs a value.`);
  const text = removeQuotes(operand);
  if (!field.isNumeric) return (pair) => compare(String(field.getValue(pair) ?? "").toLowerCase(), text);
  const bound = Number(text.replace("−", "-").replace(/%$/, "").replace(/^true$/, "1").replace(/^false$/, "0") || NaN) / (text.endsWith("%") ? 100 : 1);
  if (Number.isNaN(bound)) throw new QueryError(`“${name}” needs a number such as 2.5, got “${text}”.`);
  return (pair) => field.getValue(pair) !== null && compare(field.getValue(pair), bound);
}

// Removes one term from the start of `tokens`, and returns its predicate.
function parseTerm(tokens) {
  if (tokens[0] === "not" && tokens.length > 1) {
    tokens.shift();
    const predicate = parseTerm(tokens);
    return (pair) => !predicate(pair);
  }
  // A field's name may have several words.
  const operatorIndex = tokens.findIndex((token) => OPERATOR_PATTERN.test(token));
  const name = tokens.slice(0, Math.max(operatorIndex, 0)).map(removeQuotes).join(" ");
  if (operatorIndex === 0) throw new QueryError(`“${tokens[0]}” needs a field before it.`);
  if (operatorIndex === 1 || fieldsByNormalisedName.has(normaliseFieldName(name))) {
    return parseComparison(name, ...tokens.splice(0, operatorIndex + 2).slice(operatorIndex));
  }
  const token = tokens.shift();
  return PREDICATES.get(token) ?? ((pair) => pair.environment.toLowerCase().includes(removeQuotes(token)));
}

// Returns a predicate on pairs, or throws a QueryError.
function parseQuery(query) {
  const pattern = /"[^"]*"?|!=|[<>=≤≥≠]+|(?:[^\s,"<>=≤≥≠!]|!(?!=)|(?<=\d),(?=\d))+/g;
  const tokens = query.toLowerCase().replace(/[“”]/g, '"').match(pattern) ?? [];
  const alternatives = [[]];
  while (tokens.length) {
    if (tokens[0] !== "or" && tokens[0] !== "and") alternatives.at(-1).push(parseTerm(tokens));
    else if (tokens.shift() === "or" && tokens.length && alternatives.at(-1).length) alternatives.push([]);
  }
  return (pair) => alternatives.some((terms) => terms.every((predicate) => predicate(pair)));
}
