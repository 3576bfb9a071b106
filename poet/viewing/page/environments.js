// The list of environments: its search, filter, order, pages and CSV export.
const CARDS_PER_PAGE = 24;
const compareDescending = (getValue) => (one, other) => (getValue(other) ?? -Infinity) - (getValue(one) ?? -Infinity) || 0;
const SORT_ORDERS = new Map([
  ["difficulty", { label: "Hardest first", compare: compareByDifficulty }],
  ["admitted", { label: "Oldest first", compare: (one, other) => one.id - other.id }],
  ["id", { label: "Newest first", compare: (one, other) => other.id - one.id }],
  ...numericFieldNames
    .filter((name) => !["difficulty", "admitted", "id", "parent", "donor", "class"].includes(name))
    .map((name) => [name, { label: `${["solved", "mastered", "retired"].includes(name) ? "Last" : "Highest"} ${name} first`, compare: compareDescending(fields.get(name).getValue) }]),
]);

function createCard(pair) {
  const replayCount = pair.metrics["replay count"];
  const facts = [data.classNames[pair.level], pair.score !== null && `score ${formatNumber(pair.score)}`, formatState(pair), replayCount > 0 && formatCount(replayCount, "replay")];
  return createHtml(
    "button",
    { class: "card", type: "button", "data-pair": pair.id, onclick: () => selectPair(pair.id) },
    createHtml("span", {}, createHtml("b", {}, String(pair.id)), " ", pair.environment),
    createPictures(pair),
    createHtml("span", { class: "muted" }, facts.filter(Boolean).join(" · ")),
  );
}

function markSelectedCard() {
  for (const card of document.querySelectorAll(".card")) card.setAttribute("aria-current", Number(card.dataset.pair) === getSelectedPair().id);
}

function findMatches() {
  getElement("search-error").textContent = "";
  try {
    return pairs.filter(parseQuery(view.search)).filter(PREDICATES.get(view.filter)).sort(SORT_ORDERS.get(view.sort).compare);
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    getElement("search-error").textContent = error.message;
    return [];
  }
}

function showEnvironments() {
  const matches = findMatches();
  const pageCount = Math.max(Math.ceil(matches.length / CARDS_PER_PAGE), 1);
  const page = Math.min(Number(view.page), pageCount);
  getElement("environments").replaceChildren(...matches.slice((page - 1) * CARDS_PER_PAGE, page * CARDS_PER_PAGE).map(createCard));
  getElement("match-count").textContent = `${formatInteger(matches.length)} of ${formatInteger(pairs.length)}`;
  getElement("pagination").hidden = pageCount === 1;
  getElement("page-number").textContent = `Page ${page} of ${pageCount}`;
  for (const [id, targetPage] of [["previous-page", page - 1], ["next-page", page + 1]]) {
    getElement(id).disabled = targetPage < 1 || targetPage > pageCount;
    getElement(id).onclick = () => {
      updateView({ page: targetPage });
      getElement("environment-section").scrollIntoView();
    };
  }
  markSelectedCard();
}

function saveMatches() {
  const rows = findMatches().map((pair) => [...fields.values()].map(({ getValue }) => getValue(pair)));
  downloadCsv([[...fields.keys()], ...rows], "environments.csv");
}

function initialiseEnvironments() {
  const search = getElement("search");
  search.placeholder = `${Object.keys(pairs.at(-1).numericGenes)[0] ?? "score"} > 1 and solved`;
  // The keystrokes of one edit share one history entry.
  let isEditing = false;
  search.oninput = () => {
    updateView({ search: search.value, page: 1 }, { replacesEntry: isEditing });
    isEditing = true;
  };
  search.onblur = () => (isEditing = false);
  watchView(Object.keys(viewDefaults), () => (isEditing = false));
  getElement("sort").append(...[...SORT_ORDERS].map(([name, { label }]) => new Option(label, name)));
  for (const key of ["filter", "sort"]) getElement(key).onchange = (event) => updateView({ [key]: event.target.value, page: 1 });
  getElement("save-csv").onclick = saveMatches;
  loadMedia(pairs[0]).then(({ film }) => document.body.classList.toggle("wide-courses", Boolean(film.scene?.camera)));
  watchView(["search", "filter", "sort", "page"], showEnvironments);
  watchView(["pair"], markSelectedCard);
}
