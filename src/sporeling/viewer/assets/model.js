// A history as objects: nodes, their folding by Cell, and what became of each source line.

const MOST_CHILDREN = 80; // a longer run is cut into parts, which keeps every layout small

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const lineKey = (file, line) => `${file}:${line}`;
const isOperation = (node) => !["input", "number", "constant", "return"].includes(node.kind) && node.name !== "Item";

function decodeGraph(encoded, sites) {
  const graph = { name: encoded.name, nodes: [] };
  for (const [name, kind, type, site, operands, options, regions] of encoded.nodes) {
    graph.nodes.push({
      name, kind, type, options, graph,
      site: sites[site],
      operands: operands.map((k) => graph.nodes[k]),
      regions: regions.map((region) => decodeGraph(region, sites)),
    });
  }
  const operands = encoded.outputs.map((k) => graph.nodes[k]);
  const type = plural(operands.length, "value");
  graph.nodes.push({ name: "Return", kind: "return", type, operands, regions: [], graph, isLive: true });
  for (const node of [...graph.nodes].reverse()) {
    if (node.isLive) for (const operand of node.operands) operand.isLive = true;
  }
  graph.all = graph.nodes.flatMap((node) => [node, ...node.regions.flatMap((region) => region.all)]);
  graph.operations = graph.all.filter(isOperation);
  return graph;
}

// An item is a box in the drawing: one node, or a group with children. Only runs of consecutive nodes are grouped, so
// the folded graph has no cycles, even where a Cell is called twice.
function foldGraph(graph, key = "", depth = 0) {
  const nodes = graph.nodes.filter((node) => !["input", "number"].includes(node.kind));
  return group(key, graph.name, graph, itemsOf(nodes, graph, key, depth));
}

function group(key, label, graph, children, tag = "") {
  if (children.length > MOST_CHILDREN) {
    const size = Math.max(MOST_CHILDREN / 2, Math.ceil(children.length / MOST_CHILDREN)), parts = [];
    for (let k = 0; k < children.length; k += size) {
      parts.push(group(`${key}/+${k}`, `part ${parts.length + 1}`, graph, children.slice(k, k + size)));
    }
    children = parts;
  }
  const members = children.flatMap((child) => child.members);
  return { key, label, tag, graph, children, members, size: members.filter(isOperation).length };
}

function itemsOf(nodes, graph, key, depth) {
  const runs = [], seen = new Map();
  for (const node of nodes) {
    const cell = node.site?.cells[depth];
    if (cell && runs.at(-1)?.cell === cell) runs.at(-1).nodes.push(node);
    else runs.push({ cell, nodes: [node] });
  }
  return runs.map(({ cell, nodes }) => {
    const name = cell ?? nodes[0].name;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    const own = `${key}/${name}#${seen.get(name)}`; // the same at every stage, so a group stays open
    if (!cell) return itemOf(nodes[0], own);
    const cut = cell.lastIndexOf("-"), children = itemsOf(nodes, graph, own, depth + 1);
    const label = cell.slice(cut + 1), tag = cell.slice(0, Math.max(cut, 0));
    if (nodes.length === 1) return { ...children[0], tag: children[0].tag || tag || label };
    return group(own, label, graph, children, tag);
  });
}

function itemOf(node, key) {
  if (!node.regions.length) return { key, label: node.name, node, members: [node] };
  const regions = node.regions.map((region, k) => ({
    ...foldGraph(region, `${key}/${k}`, node.site.cells.length),
    label: node.name === "If" ? ["then", "else"][k] : "body",
  }));
  const item = group(key, node.name, null, regions);
  return { ...item, node, members: [node, ...item.members], size: item.size + 1 };
}

class Compilation {
  constructor(history) {
    Object.assign(this, history);
    this.sites = history.sites.map(({ scope, stack }, id) => ({
      id, scope, stack,
      cells: scope.split("/").filter((part) => part !== "Default"),
      lines: stack.map((place) => lineKey(...place)),
      isGradient: scope.startsWith("Gradients/"),
    }));
    this.graphs = history.graphs.map((graph) => decodeGraph(graph, this.sites));
    this.last = this.stages.length - 1;
    this.firstTyped = this.stages.findIndex((stage) => !stage.listing);
    const fates = history.fates.map(([site, name, stage, kind, text, count]) => (
      { site: this.sites[site], name, stage, kind, text, count }
    ));
    fates.push(...this.endings());
    const pairs = fates.flatMap((fate) => [...new Set(fate.site.lines)].map((line) => [line, fate]));
    this.fatesOf = new Map([...groupBy(pairs, ([line]) => line)].map(([line, x]) => [line, x.map((pair) => pair[1])]));
    const listed = this.stages.flatMap((stage) => stage.listing ?? []).filter((row) => row.length > 1);
    this.listed = new Set(listed.map(([, file, line]) => lineKey(file, line)));
  }

  graphAt(stage) {
    return this.graphs[this.stages[stage].graph];
  }

  // What runs each operation of the last stage.
  *endings() {
    const uses = this.kernels.flatMap(({ members }, kernel) => members.map((member) => ({ member, kernel })));
    const [byType, byName, bySite] = [3, 2, 1].map((parts) => groupBy(uses, (use) => String(use.member.slice(0, parts))));
    const hosted = new Set(this.hosted.map(String));
    for (const [typed, nodes] of groupBy(this.graphAt(this.last).operations, (x) => `${x.site.id},${x.name},${x.type}`)) {
      const { site, name, kind } = nodes[0], key = `${site.id},${name}`, fate = { site, name, stage: this.last, count: 1 };
      // The back end may have reshaped or rewritten it, and then less is known.
      const isComputed = kind !== "view" && !hosted.has(key);
      const found = byType.get(typed) ?? (isComputed ? byName.get(key) ?? bySite.get(String(site.id)) ?? [] : []);
      const kernels = [...new Set(found.map((use) => use.kernel))];
      for (const [k, node] of nodes.entries()) {
        node.kernels = nodes.length > 1 && found.length === nodes.length ? [found[k].kernel] : kernels;
        if (kernels.length) yield { ...fate, kind: "kernel", kernels: node.kernels };
        else if (hosted.has(key)) yield { ...fate, kind: "host", text: "run by the host, outside the kernels" };
        else if (kind === "view") yield { ...fate, kind: "view", text: "needs no kernel: it is a view of its operand" };
        else yield { ...fate, kind: "view", text: "is in no kernel so far: it needs none, or its segment has not run" };
      }
    }
  }

  // One entry for each thing that happened to a line's operations, in the order of the stages.
  report(line) {
    const fates = this.fatesOf.get(line) ?? [];
    const isBrief = new Set(fates.flatMap((fate) => fate.kernels ?? [])).size > 6;
    const keyOf = (fate) => [fate.stage, fate.site.isGradient, fate.text ?? (isBrief || fate.kernels)].join("|");
    const entries = [...groupBy(fates, keyOf).values()].map((alike) => {
      const kernels = [...new Set(alike.flatMap((fate) => fate.kernels ?? []))].sort((a, b) => a - b);
      const names = [...groupBy(alike, (fate) => fate.name)].map(([name, x]) => {
        const count = x.reduce((sum, fate) => sum + fate.count, 0);
        return count > 1 ? `${name} ×${count}` : name;
      });
      return { ...alike[0], names, kernels, text: alike[0].text ?? this.describeKernels(kernels) };
    });
    return entries.sort((a, b) => a.stage - b.stage || a.site.isGradient - b.site.isGradient);
  }

  describeKernels(numbers) {
    if (numbers.length > 1) return `computed by kernels ${numbers.slice(0, 6).join(", ")}${numbers.length > 6 ? ` and ${numbers.length - 6} more` : ""}`;
    const { name, members } = this.kernels[numbers[0]];
    return `${members.length > 1 ? "fused into" : "computed by"} kernel ${numbers[0]} (${name})`;
  }
}
