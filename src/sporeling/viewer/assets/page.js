// The page: what is selected, and the panes that show it.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const camera = new Camera($("graph"), $("scene"));
const LEGIBLE = 0.7; // the least scale at which a graph is first shown
const CAPTIONS = {
  parse: "The entry function, one operation a line",
  symbol_resolve: "With names bound, and the functions and Cells that it calls",
  abstract_specialize: "Typed, with calls inlined and gradients added",
  optimize: "After the passes",
  validate: "As checked",
  task_emit: "As given to the back end",
  execute: "As run. A badge names the kernel of an operation",
};

let compilation, stage, file, line, node; // `line` is a lineKey, and `node` is in this stage's graph
let root, level, drawn, opened, chosen; // the groups that are open at first, and those that the user opened or folded

const isOpen = (item) => chosen.get(item.key) ?? opened.has(item.key);
const isOnLine = (candidate) => Boolean(candidate.site?.lines.includes(line));
const baseName = (number) => compilation.files[number].path.split(/[\\/]/).at(-1);

function showCompilation(number) {
  compilation = new Compilation(data.histories[number]);
  line = node = undefined;
  chosen = new Map();
  document.title = `${compilation.name} · sporeling view`;
  $("slider").max = compilation.last;
  $("stages").style.setProperty("--count", compilation.stages.length);
  $("ticks").replaceChildren(...compilation.stages.map(({ name, listing, isPass }, k) => (
    element("button", { class: isPass ? "pass" : "", onclick: () => showStage(k) },
      element("b", {}, name), listing ? "untyped" : plural(compilation.graphAt(k).operations.length, "op"))
  )));
  // Begin where most of the operations come from.
  const places = compilation.graphAt(compilation.firstTyped).operations.map((x) => x.site.stack[0]).filter(Boolean);
  const [busiest] = [...groupBy(places, ([number]) => number).values()].sort((a, b) => b.length - a.length);
  showFile(busiest?.[0][0] ?? 0);
  $("source").querySelector(".linked")?.scrollIntoView({ block: "center" });
  showStage(compilation.firstTyped);
}

function showFile(number) {
  file = number;
  $("files").replaceChildren(...compilation.files.map(({ path }, k) => (
    element("button", { title: path, class: k === file ? "current" : "", onclick: () => { showFile(k); highlight(); } }, baseName(k))
  )));
  const rows = (data.texts[compilation.files[file]?.text] ?? []).map((runs, k) => {
    const key = lineKey(file, k + 1), isLinked = compilation.fatesOf.has(key) || compilation.listed.has(key);
    return element("div", { "data-line": key, class: "row", ...(isLinked && { class: "row linked", onclick: () => selectLine(key) }) },
      element("span", { class: "gutter" }, String(k + 1)),
      element("code", {}, runs.map(([style, text]) => (style ? element("span", { class: style }, text) : text))),
      element("span", { class: "chips" }, chips(key)));
  });
  $("source").replaceChildren(rows.length ? element("div", {}, rows) : element("p", {}, "The source is not available."));
}

// A line's own operations in a word or two. What its callees and its gradient did is left to the details.
function chips(key) {
  const own = (compilation.fatesOf.get(key) ?? []).filter(({ site }) => site.lines[0] === key && !site.isGradient);
  const kinds = groupBy(own, (fate) => fate.kind), kernels = [...new Set(own.flatMap((fate) => fate.kernels ?? []))];
  const survives = kinds.has("kernel") || kinds.has("host");
  const wordFor = (kind) => (kind !== "kernel" ? kind : kernels.length > 1 ? plural(kernels.length, "kernel") : `kernel ${kernels[0]}`);
  return [...kinds.keys()]
    .filter((kind) => !survives || kind === "kernel" || kind === "host")
    .map((kind) => element("span", { class: `chip ${kind}` }, wordFor(kind)));
}

function showStage(number) {
  const { name, listing, isPass } = compilation.stages[(stage = number)];
  node = undefined;
  drawn = [];
  $("slider").value = stage;
  $("slider").setAttribute("aria-valuetext", name);
  [...$("ticks").children].forEach((tick, k) => tick.classList.toggle("current", k === stage));
  $("caption").textContent = isPass ? `After the pass ${name}, in the stage optimize` : CAPTIONS[name];
  $("right").className = listing ? "untyped" : "typed";
  $("listing").replaceChildren(element("div", {}, (listing ?? []).map(([text, ...place]) => {
    const key = lineKey(...place);
    return element("div", { class: "row", ...(place.length && { class: "row linked", "data-line": key, onclick: () => selectLine(key) }) },
      element("code", {}, text), place.length && element("span", { class: "place" }, `${baseName(place[0])}:${place[1]}`));
  })));
  $("scene").replaceChildren();
  if (!listing) {
    root = foldGraph(compilation.graphAt(stage));
    opened = openAtFirst(root);
    redraw();
    camera.frame(level, LEGIBLE);
  }
  highlight();
  bringLineIntoView();
}

function redraw() {
  level = layOut(root, isOpen, stage === compilation.last);
  $("scene").replaceChildren(...draw(level, 0, 0, { toggle, select: selectNode }, (drawn = [])));
}

// The group stays where it is on the screen, while the rest makes room.
function toggle(item) {
  const before = drawn.find((x) => x.item === item);
  chosen.set(item.key, !isOpen(item));
  redraw();
  const after = drawn.find((x) => x.item === item);
  camera.move((before.x + before.width / 2 - after.x - after.width / 2) * camera.scale, (before.y - after.y) * camera.scale);
  after.made.firstChild.focus({ preventScroll: true });
  highlight();
}

function selectNode(selected) {
  node = selected;
  line = node.site?.lines[0];
  showLine();
}

function selectLine(key) {
  line = key;
  node = undefined;
  if (drawn.length) {
    // Open the way down to the line's first operation, short of a group that is all the line's own.
    const before = level.width;
    let item = root;
    while ((item = item.children.find((child) => child.members.some(isOnLine)))?.children && !item.members.every(isOnLine)) {
      chosen.set(item.key, true);
    }
    redraw();
    camera.move(((before - level.width) / 2) * camera.scale, 0);
  }
  showLine();
  bringLineIntoView();
}

function showLine() {
  const number = Number.parseInt(line);
  if (line && number !== file) showFile(number);
  highlight();
  $("source").querySelector(".selected")?.scrollIntoView({ block: "nearest" });
}

function bringLineIntoView() {
  const first = drawn.find(({ item, isOpen }) => !isOpen && item.members.some(isOnLine));
  if (first) camera.bringIntoView(first);
  $("listing").querySelector(".selected")?.scrollIntoView({ block: "nearest" });
}

function highlight() {
  for (const row of document.querySelectorAll(".linked")) row.classList.toggle("selected", row.dataset.line === line);
  for (const { item, made, isOpen } of drawn) {
    const isSelected = (x) => x === node || isOnLine(x);
    made.classList.toggle("selected", isOpen ? Boolean(item.node) && isSelected(item.node) : item.members.some(isSelected));
  }
  $("details").replaceChildren(element("div", {}, node ? describeNode() : [], line ? describeLine() : node ? [] : overview()));
}

function describeNode() {
  const places = (node.site?.stack ?? []).map(([number, at]) => (
    element("button", { class: "link", onclick: () => { line = lineKey(number, at); showLine(); } }, `${baseName(number)}:${at}`)
  ));
  const facts = {
    operands: clipped(node.operands.map((x) => (["number", "input"].includes(x.kind) ? `${x.name}: ${x.type}` : x.type)).join(", "), 400),
    options: node.options,
    scope: node.site?.scope,
    stack: places.length && places,
  };
  return [
    element("h2", {}, node.name, element("small", {}, node.type)),
    element("dl", {}, Object.entries(facts).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : []))),
  ];
}

function describeLine() {
  const [number, at] = line.split(":"), entries = compilation.report(line), graph = compilation.graphAt(stage);
  const here = graph && `${plural(graph.operations.filter(isOnLine).length, "operation")} at ${compilation.stages[stage].name}`;
  const rows = entries.map(({ names, text, kind, site, stage: when }) => {
    const { name, isPass } = compilation.stages[when];
    return element("li", { class: kind },
      element("span", {}, element("b", {}, clipped(names.join(", "), 110)), site.isGradient && " of the gradient", ` ${text}`),
      element("button", { class: "link", onclick: () => showStage(when) }, isPass ? `pass ${name}` : name));
  });
  const nothing = "This line left no operation of its own in the typed graph. Python ran it while compiling, or did not "
    + "reach it, or it is in a branch or loop that does not use its result.";
  return [
    element("h2", {}, `What became of ${baseName(number)}:${at}`, element("small", {}, here)),
    rows.length ? element("ul", {}, rows) : element("p", {}, nothing),
  ];
}

function overview() {
  const [first, last] = [compilation.firstTyped, compilation.last].map((k) => compilation.graphAt(k).operations.length);
  return [
    element("h2", {}, compilation.name, element("small", {}, `${plural(first, "operation")} typed, ${last.toLocaleString("en")} run, in ${plural(compilation.kernels.length, "kernel")}`)),
    element("p", {}, "Click a line to see what became of it, an operation to find its line, or a Cell to open it. "
      + "Drag or scroll to move the graph, and hold Ctrl to zoom."),
  ];
}

$("compilation").append(...data.histories.map(({ name }, k) => element("option", { value: k }, `${k + 1}. ${name}`)));
$("compilation").addEventListener("change", (event) => showCompilation(event.target.value));
$("slider").addEventListener("input", (event) => showStage(event.target.valueAsNumber));
$("fit").addEventListener("click", () => camera.frame(level, 0));
$("fold").addEventListener("click", () => {
  chosen = new Map([...opened].map((key) => [key, false]));
  showStage(stage);
});
showCompilation(0);
