// The family tree: a column for each pair in order of admission, and a row for each line of descent.
const TREE_MARGIN = 24;

// Returns {pair, column, row, children} by id. A first child continues its parent's row.
function layOutTree() {
  const nodesById = new Map(pairs.map((pair, column) => [pair.id, { pair, column, children: [] }]));
  const roots = [];
  for (const node of nodesById.values()) (nodesById.get(node.pair.parent)?.children ?? roots).push(node);
  let rowCount = 0;
  // A stack replaces recursion, because lineages can be thousands deep.
  for (const stack = roots.reverse(); stack.length; ) {
    const node = stack.pop();
    node.row = rowCount;
    if (!node.children.length) rowCount += 1;
    stack.push(...node.children.toReversed());
  }
  return { nodesById, rowCount };
}

// Returns the items of a CulledGroup: lines of descent, transfers, and first agents that are not the parent's.
function listTreeEdges(nodesById) {
  const edges = [];
  const addEdge = (kind, source, { x, y }) => {
    if (!source) return;
    const arcY = Math.min(y, source.y) - 36;
    const d = kind === "descent" ? `M${source.x},${source.y}V${y}H${x}` : `M${source.x},${source.y}Q${(x + source.x) / 2},${arcY} ${x},${y}`;
    edges.push({ bounds: [Math.min(x, source.x), arcY, Math.max(x, source.x), Math.max(y, source.y)], createElement: () => createSvg("path", { class: kind, d }) });
  };
  for (const node of nodesById.values()) {
    const { parent, donor, transfers } = node.pair;
    addEdge("descent", nodesById.get(parent), node);
    if (donor !== parent) addEdge("donation", nodesById.get(donor), node);
    for (const id of new Set(transfers.map(({ source }) => source))) addEdge("transfer", nodesById.get(id), node);
  }
  return edges;
}

function drawTreeNode({ pair, x, y }, radius, [minDifficulty, maxDifficulty]) {
  const colour = mixColours("easy", "hard", (pair.difficulty - minDifficulty) / (maxDifficulty - minDifficulty || 1));
  const label = `Pair ${pair.id}, ${pair.state}${pair.parent === null ? "" : `, child of ${pair.parent}`}: ${pair.environment}`;
  return createSvg(
    "g",
    { class: `node ${pair.state}`, "data-pair": pair.id, role: "button", tabindex: -1, style: `--node: ${colour}` },
    createSvg("title", {}, label),
    pair.state === "mastered" && createSvg("circle", { class: "ring", cx: x, cy: y, r: radius + 3 }),
    createSvg("circle", { cx: x, cy: y, r: radius }),
    createSvg("text", { x, y: y + 4 }, String(pair.id)),
  );
}

function initialiseTree() {
  getElement("tree-section").hidden = false;
  const { nodesById, rowCount } = layOutTree();
  const radius = Math.max(11, 4 * String(pairs.at(-1).id).length + 2);
  const rowHeight = 2 * radius + 8;
  const columnWidth = clamp(Math.floor((getElement("tree").clientWidth - 2 * TREE_MARGIN) / (pairs.length - 1)), rowHeight, 140);
  const difficultyRange = getRange(pairs.map((pair) => pair.difficulty));
  for (const node of nodesById.values()) {
    const [x, y] = [TREE_MARGIN + node.column * columnWidth, TREE_MARGIN + node.row * rowHeight];
    Object.assign(node, { x, y, bounds: [x, y, x, y], createElement: () => drawTreeNode(node, radius, difficultyRange) });
  }
  const [edges, nodes] = [new CulledGroup(listTreeEdges(nodesById)), new CulledGroup([...nodesById.values()])];
  const marker = createSvg("circle", { class: "cursor", r: radius + 4 });
  const [width, height] = [2 * TREE_MARGIN + (pairs.length - 1) * columnWidth, 2 * TREE_MARGIN + (rowCount - 1) * rowHeight];
  const attributes = { class: "tree", width, height, viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Family tree" };
  const drawing = createSvg("svg", attributes, edges.element, nodes.element, marker);
  const drawWholeTree = () => createSvg("svg", attributes, edges.createCompleteCopy(), nodes.createCompleteCopy());
  const viewport = createHtml("div", { class: "scrolling" }, drawing);
  getElement("tree").append(createFigure("Family tree", viewport, drawWholeTree, [], { showsTitle: false }));

  // The tree is one tab stop, which moves with the focus and the selection.
  let [tabStop, selectedNode] = [null, null];
  const cullTree = () => [edges, nodes].forEach((group) => group.cullItems(viewport, tabStop));
  const moveTabStop = (node) => {
    tabStop?.element.setAttribute("tabindex", -1);
    nodes.attachItem((tabStop = node)).setAttribute("tabindex", 0);
  };
  const findNode = (event) => nodesById.get(Number(event.target.closest(".node")?.dataset.pair));
  viewport.onscroll = cullTree;
  new ResizeObserver(cullTree).observe(viewport);
  drawing.onclick = (event) => findNode(event) && selectPair(findNode(event).pair.id);
  drawing.onkeydown = (event) => {
    if (event.altKey || !findNode(event)) return;
    const { pair, column, children } = findNode(event);
    const targets = { ArrowLeft: pairs[column - 1], ArrowRight: pairs[column + 1], ArrowUp: pairsById.get(pair.parent), ArrowDown: children[0]?.pair, Home: pairs[0], End: pairs.at(-1) };
    if (event.key === "Enter" || event.key === " ") selectPair(pair.id, { scrollsToFilm: false });
    else if (!(event.key in targets)) return;
    event.preventDefault();
    if (!targets[event.key]) return;
    moveTabStop(nodesById.get(targets[event.key].id));
    tabStop.element.focus();
  };
  watchView(["pair"], () => {
    selectedNode?.element.removeAttribute("aria-current");
    selectedNode = nodesById.get(getSelectedPair().id);
    const [{ x, y }, { scrollLeft, scrollTop, clientWidth, clientHeight }] = [selectedNode, viewport];
    if (x < scrollLeft || x > scrollLeft + clientWidth || y < scrollTop || y > scrollTop + clientHeight) viewport.scrollTo(x - clientWidth / 2, y - clientHeight / 2);
    populateElement(marker, { cx: x, cy: y }, []);
    cullTree();
    moveTabStop(selectedNode);
    selectedNode.element.setAttribute("aria-current", "true");
  });
}
