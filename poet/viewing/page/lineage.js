// The selected pair's ancestors, with what each mutation changed, and its film beside another pair's.
const MAX_LINEAGE_LENGTH = 12;

// Returns the last `MAX_LINEAGE_LENGTH` members of the lineage that ends in `pair`, oldest first.
function listLineage(pair) {
  const lineage = [pair];
  while (lineage.length < MAX_LINEAGE_LENGTH && pairsById.has(lineage[0].parent)) lineage.unshift(pairsById.get(lineage[0].parent));
  return lineage;
}

function describeMutation({ parent, mutation, changes }) {
  if (parent === null) return "No parent";
  if (!pairsById.has(parent)) return `A mutant of level ${parent}, which was evicted`;
  return `Mutation${mutation ? ` “${mutation}”` : ""}: ${changes.join("; ") || "the genome is unchanged"}`;
}

function createAncestorRow(ancestor) {
  const compareAncestor = () => {
    updateView({ compare: ancestor.id });
    getElement("lineage-player").scrollIntoView({ block: "nearest" });
  };
  const hasOtherDonor = ancestor.donor !== null && ancestor.donor !== ancestor.parent;
  const summary = createHtml(
    "div",
    {},
    createPairLink(ancestor.id, formatPairName(ancestor)),
    createHtml("span", { class: "muted" }, ` ${formatState(ancestor)} `),
    ancestor !== getSelectedPair() && createButton("Play together", compareAncestor, { "data-compare": ancestor.id, "aria-label": `Play together with ${ancestor.id}` }),
    createHtml("p", { class: "mutation" }, describeMutation(ancestor), hasOtherDonor && `. First agent from pair ${ancestor.donor}`),
  );
  return createHtml("li", {}, summary, createPictures(ancestor));
}

function initialiseLineage() {
  const player = new Player(getElement("lineage-player"));
  watchView(["pair"], () => {
    const lineage = listLineage(getSelectedPair());
    const earlierId = lineage[0].parent;
    getElement("lineage-title").textContent = `Lineage of ${formatPairName(getSelectedPair()).toLowerCase()}`;
    getElement("lineage-note").replaceChildren(...(pairsById.has(earlierId) ? ["Earlier ancestors are in the lineage of ", createPairLink(earlierId), "."] : []));
    getElement("lineage").replaceChildren(...lineage.map(createAncestorRow));
  });
  watchView(["pair", "compare"], () => {
    const pair = getSelectedPair();
    const other = pairsById.get(view.compare ? Number(view.compare) : pair.parent);
    getElement("lineage-section").hidden = !other;
    for (const button of document.querySelectorAll("[data-compare]")) button.setAttribute("aria-pressed", Number(button.dataset.compare) === other?.id);
    const loadEntries = () => Promise.all([other, pair].map((member) => loadFilmEntry(member, formatPairName(member))));
    if (player.isPlaying) player.setPlaying(false);
    if (other) callWhenVisible(getElement("lineage-section"), () => player.showFilms(loadEntries(), { autoplays: Boolean(view.compare) }));
  });
}
