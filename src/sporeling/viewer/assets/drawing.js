// Lays out and draws a folded graph. Each open group is laid out alone, so the cost follows what is visible.

const PADDING = 14, HEADING = 30, CHARACTER = 7.3, OPEN_AT_FIRST = 16;

// Text only ever enters the page through `append`, which makes text nodes.
function element(tag, attributes = {}, ...children) {
  const isDrawn = ["g", "rect", "path", "text", "tspan", "title"].includes(tag);
  const made = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") onActivate(made, value);
    else made.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

function onActivate(target, action) {
  const act = (event) => { event.stopPropagation(); action(); };
  target.addEventListener("click", act);
  if (target.tagName === "BUTTON") return;
  target.setAttribute("tabindex", 0);
  target.addEventListener("keydown", (event) => event.key === "Enter" && act(event));
}

const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

// The groups that are open before the user has chosen: outermost first, while the drawing stays small.
function openAtFirst(root) {
  const open = new Set();
  const waiting = [...root.children];
  let visible = waiting.length;
  for (const { key, label, children } of waiting) {
    if (!children || label === "Gradients" || visible + children.length - 1 > OPEN_AT_FIRST) continue;
    if (children.some((child) => child.size > OPEN_AT_FIRST) && visible > OPEN_AT_FIRST / 2) break;
    open.add(key);
    visible += children.length - 1;
    waiting.push(...children);
  }
  return open;
}

function boxOf(item, isOpen, showsKernels) {
  if (item.children && isOpen(item)) {
    const inside = layOut(item, isOpen, showsKernels);
    const width = Math.max(inside.width, (clipped(`${item.label} ${item.tag}`, 48).length + 3) * CHARACTER);
    return { item, inside, width: width + 2 * PADDING, height: inside.height + HEADING + PADDING };
  }
  const numbers = item.children ? [] : item.node.operands.filter((x) => x.kind === "number").map((x) => x.name);
  const note = clipped([item.tag, ...numbers.slice(0, 2)].filter(Boolean).join(" "), 24);
  const detail = item.children ? plural(item.size, "operation") : clipped(item.node.type, 34);
  const kernels = (showsKernels && !item.children && item.node.kernels) || [];
  const characters = Math.max(clipped(item.label, 28).length + note.length + (item.children ? 3 : 1), detail.length * 0.9);
  return { item, note, detail, kernels, width: characters * CHARACTER + 26, height: 42 };
}

function layOut(parent, isOpen, showsKernels) {
  const layout = new dagre.graphlib.Graph().setGraph({ nodesep: 18, ranksep: 26, edgesep: 10 });
  const owners = new Map(), inlets = new Map();
  for (const [k, child] of parent.children.entries()) {
    layout.setNode(`item${k}`, boxOf(child, isOpen, showsKernels));
    for (const node of child.members) owners.set(node, `item${k}`);
  }
  const inlet = (key, label) => {
    if (!inlets.has(key)) {
      inlets.set(key, `inlet${inlets.size}`);
      layout.setNode(inlets.get(key), { label, width: label.length * CHARACTER * 0.9 + 20, height: 20 });
    }
    return inlets.get(key);
  };
  const nameOf = (node) => clipped(node.kind === "input" ? node.name : `from ${node.name}`, 28);
  for (const [k, child] of parent.children.entries()) {
    const users = child.members.filter((node) => node.graph === parent.graph);
    const operands = [...new Set(users.flatMap((node) => node.operands))].filter((node) => node.kind !== "number");
    const sources = operands.map((node) => owners.get(node)).filter((id) => id && id !== `item${k}`);
    // Weights would crowd the drawing, so a group's are named only inside it, unless it has no other operands.
    const isNamed = !child.children || (!sources.length && !isOpen(child));
    const outside = isNamed ? operands.filter((node) => !owners.has(node)) : [];
    if (outside.length > (child.children ? 1 : 4)) sources.push(inlet(child, `${nameOf(outside[0])} + ${outside.length - 1} more`));
    else sources.push(...outside.map((node) => inlet(node, nameOf(node))));
    const isDead = users.every((node) => !node.isLive);
    for (const source of sources) layout.setEdge(source, `item${k}`, { isDead });
  }
  dagre.layout(layout);
  const { width, height } = layout.graph();
  return { width, height, boxes: layout.nodes().map((id) => layout.node(id)), edges: layout.edges().map((e) => layout.edge(e)) };
}

function drawEdge({ points, isDead }) {
  const at = ({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`, end = points.at(-1), before = points.at(-2);
  const middle = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const bends = points.slice(1, -1).map((p, k) => `Q${at(p)} ${at(k === points.length - 3 ? end : middle(p, points[k + 2]))}`);
  const angle = (Math.atan2(end.y - before.y, end.x - before.x) * 180) / Math.PI;
  return element("g", { class: isDead ? "edge dead" : "edge" },
    element("path", { d: `M${at(points[0])}${bends.join("") || `L${at(end)}`}` }),
    element("path", { class: "arrow", d: "M0,0L-6,-3V3Z", transform: `translate(${at(end)}) rotate(${angle})` }));
}

// `drawn` receives each item with its element and its rectangle in the whole drawing.
function draw(level, left, top, actions, drawn) {
  return [...level.edges.map(drawEdge), ...level.boxes.map((box) => {
    const { item, inside, width, height } = box, x = left + box.x - width / 2, y = top + box.y - height / 2;
    const transform = `translate(${box.x - width / 2},${box.y - height / 2})`;
    const text = (x, y, style, ...parts) => element("text", { x, y, class: style }, ...parts);
    if (!item) {
      return element("g", { class: "inlet", transform }, element("rect", { width, height, rx: 10 }), text(width / 2, 14, "", box.label));
    }
    const note = inside ? clipped(item.tag, 24) : box.note, sign = item.children ? (inside ? "− " : "+ ") : "";
    const style = item.children ? (inside ? "open" : "folded") : `node ${item.node.kind}`;
    const isDead = item.members.every((node) => !node.isLive);
    const onclick = () => (item.children ? actions.toggle(item) : actions.select(item.node));
    const made = element("g", { class: `item ${style}${isDead ? " dead" : ""}`, transform },
      element("g", { class: "face", onclick },
        element("rect", { width, height, rx: inside ? 10 : 7 }),
        text(width / 2, inside ? 20 : 18, "label", sign + clipped(item.label, 28), note && element("tspan", {}, ` ${note}`)),
        !inside && text(width / 2, 33, "detail", box.detail)));
    if (box.kernels?.length) {
      const label = `k${box.kernels[0]}${box.kernels.length > 1 ? "+" : ""}`, size = label.length * 6 + 10;
      made.append(element("g", { class: "badge", transform: `translate(${width - size + 6},-8)` },
        element("rect", { width: size, height: 15, rx: 7.5, fill: `hsl(${(box.kernels[0] * 137 + 160) % 360} 52% 38%)` }),
        text(size / 2, 11, "", label)));
    }
    drawn.push({ item, made, isOpen: Boolean(inside), x, y, width, height });
    if (inside) {
      const margin = (width - inside.width) / 2;
      made.append(element("g", { transform: `translate(${margin},${HEADING})` }, draw(inside, x + margin, y + HEADING, actions, drawn)));
    }
    return made;
  })];
}

// Dragging and the wheel pan. With Ctrl, which is also what a pinch sends, the wheel zooms.
class Camera {
  constructor(svg, scene) {
    Object.assign(this, { svg, scene, x: 0, y: 0, scale: 1, dragged: 0 });
    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (!event.ctrlKey && !event.metaKey) return this.move(-event.deltaX, -event.deltaY);
      const { left, top } = svg.getBoundingClientRect();
      const factor = Math.min(Math.max(this.scale * 1.004 ** -event.deltaY, 0.01), 3) / this.scale;
      this.scale *= factor;
      this.move((event.clientX - left - this.x) * (1 - factor), (event.clientY - top - this.y) * (1 - factor));
    }, { passive: false });
    svg.addEventListener("pointerdown", () => (this.dragged = 0));
    svg.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
      if (!buttons) return;
      this.dragged += Math.hypot(movementX, movementY);
      this.move(movementX, movementY);
    });
    svg.addEventListener("click", (event) => event.detail && this.dragged > 4 && event.stopPropagation(), true);
  }

  move(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.scene.setAttribute("transform", `translate(${this.x},${this.y}) scale(${this.scale})`);
  }

  // Show a rectangle whole or, if that would need a scale under `least`, its top.
  frame({ x = 0, y = 0, width, height }, least) {
    const { clientWidth: across, clientHeight: down } = this.svg;
    this.scale = Math.max(Math.min((across - 48) / width, (down - 48) / height, 1.15), least);
    this.x = across / 2 - (x + width / 2) * this.scale;
    this.y = Math.max((down - height * this.scale) / 2, 24) - y * this.scale;
    this.move(0, 0);
  }

  bringIntoView({ x, y, width, height }) {
    const shift = (start, size, room) => (start >= 0 && start + size <= room ? 0 : room / 2 - start - size / 2);
    const { scale, svg } = this;
    this.move(shift(this.x + x * scale, width * scale, svg.clientWidth), shift(this.y + y * scale, height * scale, svg.clientHeight));
  }
}
