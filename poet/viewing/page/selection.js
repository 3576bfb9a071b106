// The selected pair: its film, its facts, and the commands that use it.
const SCORE_LABELS = { best: "best score", latest: "latest score", measured: "score" };

function listFacts(pair) {
  const formatIteration = (iteration) => (iteration === null ? null : `iteration ${iteration}`);
  const donorNote = pair.donor === pair.parent ? " (the parent)" : " (not the parent)";
  const transfers = pair.transfers.flatMap(({ source, iteration }, index) => [index ? ", " : "", createPairLink(source), ` (iteration ${iteration})`]);
  return [
    ...Object.entries(pair.genes).filter(([name]) => !(pair.rewardWeights && name === "objective")),
    ["class", data.classNames[pair.level]],
    ["state", pair.state],
    ["success rate", pair.successRate === null ? null : formatPercent(pair.successRate)],
    [SCORE_LABELS[pair.scoreSource], pair.score === null ? null : formatNumber(pair.score)],
    ["parent", pair.parent === null ? null : createPairLink(pair.parent)],
    ["first agent from", pair.donor === null ? null : [createPairLink(pair.donor), donorNote]],
    ["later agents from", transfers.length ? transfers : null],
    ["admitted", formatIteration(pair.admitted)],
    ["solved", formatIteration(pair.solved)],
    ["mastered", formatIteration(pair.mastered)],
    ["retired", formatIteration(pair.retired)],
    ["learner", pair.learner],
    ...Object.entries(pair.metrics).map(([name, value]) => [name, formatNumber(value)]),
  ];
}

function createCommandRow(label, command) {
  const code = createHtml("code", {}, command + data.commandFlags);
  const copyCommand = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      getElement("command-note").textContent = `Copied the ${label} command.`;
    } catch {
      getElement("command-note").textContent = "The browser denied access to the clipboard. The command is selected, for you to copy.";
    }
  };
  return createHtml("div", { class: "command" }, code, createButton("Copy", copyCommand, { "aria-label": `Copy the ${label} command` }));
}

async function showCommands(pair) {
  const { film, courseSvg, bodySvg } = await loadMedia(pair);
  if (pair !== getSelectedPair()) return;
  const reference = `${data.quotedDirectory}:${pair.id}@${runStatus.iteration}`;
  const replayOptions = `--seed ${film.seed}${film.isSampled ? " --sample" : ""} --out pair-${pair.id}.${film.scene || film.frames ? "mp4" : "html"}`;
  const otherCommands = createHtml(
    "details",
    {},
    createHtml("summary", {}, "Export"),
    createCommandRow("export", `poet export ${reference} --out agent-${pair.id}.json`),
    createCommandRow("genome", `poet genome ${reference} --out genome-${pair.id}.yaml`),
    courseSvg && createSaveButton(`Environment ${pair.id}`, () => courseSvg, "Save environment as SVG"),
    bodySvg && createSaveButton(`Body ${pair.id}`, () => bodySvg, "Save body as SVG"),
  );
  otherCommands.open = getElement("commands").querySelector("details")?.open;
  getElement("commands").replaceChildren(createCommandRow("replay", `poet replay ${reference} ${replayOptions}`), otherCommands);
  getElement("command-note").textContent = "";
}

function initialiseSelection() {
  const player = new Player(getElement("player"));
  watchView(["pair"], () => {
    const pair = getSelectedPair();
    const isForemost = pair.id === runStatus.foremost && pairs.length > 1 && !levels.length;
    getElement("pair-title").textContent = `${formatPairName(pair)}${isForemost ? ", the foremost" : ""}`;
    getElement("pair-facts").replaceChildren(...createDefinitions(listFacts(pair)));
    getElement("pair-reward").replaceChildren(pair.rewardWeights ? drawRewardWeights(pair.rewardWeights) : "");
    player.showFilms(Promise.all([loadFilmEntry(pair)]));
    showCommands(pair);
  });
}
