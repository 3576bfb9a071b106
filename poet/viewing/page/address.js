// Keeps the view in the address, as in #pair=7&sort=score, so that links, reloads and history restore it.
const viewDefaults = {
  pair: String(levels.filter(isSolved).sort(compareByDifficulty)[0]?.id ?? runStatus.foremost),
  compare: "",
  search: "",
  filter: "all",
  sort: "difficulty",
  page: "1",
  x: ["replay count", "regret", "difficulty"].find((name) => fields.has(name)),
  y: "score",
};
const viewListeners = [];
let view = {};

// Calls `listener` whenever one of `keys` changes, and for the first view.
function watchView(keys, listener) {
  viewListeners.push({ keys, listener });
}

// An invalid value is replaced by its default, and reported.
function readView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const isPairId = (value) => /^\d+$/.test(value) && pairsById.has(Number(value));
  const hasOption = (value, key) => [...getElement(key).options].some((option) => option.value === value);
  const validators = { pair: isPairId, compare: isPairId, search: () => true, page: (value) => /^[1-9]\d*$/.test(value) };
  const [values, invalidEntries] = [{ ...viewDefaults }, []];
  for (const key of Object.keys(values).filter((name) => parameters.has(name))) {
    if ((validators[key] ?? hasOption)(parameters.get(key), key)) values[key] = parameters.get(key);
    else invalidEntries.push(`${key}=${parameters.get(key)}`);
  }
  const textContent = `This page has no ${invalidEntries.join(" or ")}, so the default is shown.`;
  Object.assign(getElement("address-error"), { textContent, hidden: !invalidEntries.length });
  return values;
}

function applyAddress() {
  const previousView = view;
  view = readView();
  for (const key of ["search", "filter", "sort", "x", "y"]) if (getElement(key).value !== view[key]) getElement(key).value = view[key];
  for (const { keys, listener } of viewListeners) if (keys.some((key) => view[key] !== previousView[key])) listener();
}

// The pair is always written, because the default one changes as a run goes on.
function formatAddress(changes) {
  const entries = Object.entries({ ...view, ...changes }).filter(([key, value]) => key === "pair" || String(value) !== viewDefaults[key]);
  return `#${new URLSearchParams(entries)}`;
}

function updateView(changes, { replacesEntry = false } = {}) {
  const address = formatAddress(changes);
  if (address !== location.hash) history[replacesEntry ? "replaceState" : "pushState"](null, "", address);
  applyAddress();
}

const getSelectedPair = () => pairsById.get(Number(view.pair));

function selectPair(id, { scrollsToFilm = true } = {}) {
  updateView({ pair: id, compare: "" });
  if (!scrollsToFilm) return;
  getElement("pair-title").focus({ preventScroll: true });
  getElement("player").scrollIntoView({ block: "nearest" });
}

// Returns plain text for a pair that the run has evicted.
function createPairLink(id, label = String(id)) {
  if (!pairsById.has(id)) return `${label} (evicted)`;
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    selectPair(id);
  };
  return createHtml("a", { href: `#pair=${id}`, onclick }, label);
}
