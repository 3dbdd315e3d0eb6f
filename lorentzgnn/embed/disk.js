// Nodes come most important first. A place in the disk is a complex number, as a pair.
const data = JSON.parse(document.getElementById("data").textContent);
const unpack = (text, Type) => {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
};
const element = (id) => document.getElementById(id);
const { names } = data, count = names.length, folded = names.map((name) => name.toLowerCase());
const place = unpack(data.place, Float64Array), width = place.length / count;
const radius = unpack(data.radius, Float64Array), hue = unpack(data.hue, Uint8Array);
const edges = unpack(data.edges, Int32Array);
const isHyperbolic = ["lorentz", "poincare"].includes(data.manifold);
const MAX_EDGES = 2500, MAX_LABELS = 45, MAX_DOTS = 1500, MAX_LISTED = 30, NEIGHBORS = 10;

const canvas = element("disk"), context = canvas.getContext("2d");
const screen = new Float32Array(2 * count);
const palette = Uint32Array.from({ length: 256 }, (_, h) => {
  const channel = (third) => 120 + 85 * Math.cos(2 * Math.PI * (h / 256 + 0.6 - third / 3));
  return 0xff000000 | (channel(2) << 16) | (channel(1) << 8) | channel(0);
});
let disk, isCurved, zoom, shift, size, image, chosen = -1, related = [], nearest = [], waiting;

function reset() {
  disk = unpack(data.views[element("view").value], Float64Array);
  isCurved = isHyperbolic || element("view").value === "tree";
  zoom = 1;
  shift = [0, 0];
  redraw();
}

const scale = () => 0.48 * size * zoom;
const toScreen = (x, y) => [size / 2 + shift[0] + scale() * x, size / 2 + shift[1] - scale() * y];
const toDisk = ([x, y]) => [(x - size / 2 - shift[0]) / scale(), (size / 2 + shift[1] - y) / scale()];
const onScreen = (node) => [screen[2 * node], screen[2 * node + 1]];
const isVisible = (x, y) => x >= 0 && y >= 0 && x < size && y < size;

// The isometry z → (z + a) / (1 + conj(a) z), which takes the centre to a.
function translate(ax, ay) {
  for (let i = 0; i < disk.length; i += 2) {
    const x = disk[i], y = disk[i + 1], re = 1 + ax * x + ay * y, im = ax * y - ay * x;
    const norm = re * re + im * im;
    disk[i] = ((x + ax) * re + (y + ay) * im) / norm;
    disk[i + 1] = ((y + ay) * re - (x + ax) * im) / norm;
  }
}

function centre(node) {
  const x = disk[2 * node], y = disk[2 * node + 1];
  if (isCurved) {
    translate(-x, -y);
    zoom = 1;
  }
  shift = isCurved ? [0, 0] : [-scale() * x, scale() * y];
  redraw();
}

function traceEdge(a, b) {
  const ax = disk[2 * a], ay = disk[2 * a + 1], bx = disk[2 * b], by = disk[2 * b + 1];
  // A geodesic leaves its chord at this angle. Two parabolas stand in for the arc.
  const turn = isCurved ? Math.atan2(ay * bx - ax * by, 1 - ax * bx - ay * by) : 0;
  const along = (t, sag) => toScreen(ax + t * (bx - ax) + sag * (by - ay), ay + t * (by - ay) - sag * (bx - ax));
  const sag = Math.tan(turn / 2) / 2, reach = sag ? Math.tan(turn / 2) / (2 * Math.sin(turn)) : 0.25;
  context.moveTo(...along(0, 0));
  context.quadraticCurveTo(...along(reach * Math.cos(turn), sag), ...along(0.5, sag));
  context.quadraticCurveTo(...along(1 - reach * Math.cos(turn), sag), ...along(1, 0));
}

function drawPoints() {
  const pixels = new Uint32Array(image.data.buffer).fill(0), side = canvas.width, density = side / size;
  const [x0, y0] = toScreen(0, 0), factor = scale();
  for (let node = count - 1; node >= 0; node--) {
    const x = (screen[2 * node] = x0 + factor * disk[2 * node]);
    const y = (screen[2 * node + 1] = y0 - factor * disk[2 * node + 1]);
    if (!isVisible(x + 1, y + 1) || !isVisible(x, y)) continue;
    const at = Math.floor(y * density) * side + Math.floor(x * density);
    pixels[at] = pixels[at + 1] = pixels[at + side] = pixels[at + side + 1] = palette[hue[node]];
  }
  context.putImageData(image, 0, 0);
}

function drawEdges() {
  context.beginPath();
  for (let e = 0, drawn = 0; e < 2 * data.drawn && drawn < MAX_EDGES; e += 2) {
    const a = 2 * edges[e], b = 2 * edges[e + 1];
    if (Math.abs(screen[a] - screen[b]) + Math.abs(screen[a + 1] - screen[b + 1]) < 6) continue;
    if (!isVisible(screen[a], screen[a + 1]) && !isVisible(screen[b], screen[b + 1])) continue;
    traceEdge(edges[e], edges[e + 1]);
    drawn++;
  }
  context.strokeStyle = "#56607240";
  context.lineWidth = 1;
  context.stroke();
}

// The nodes on the screen that have the most room: near the rim, everything is small.
function prominent() {
  const nodes = [], factor = scale();
  for (let node = 0; node < count && nodes.length < MAX_DOTS; node++) {
    const room = isCurved ? 1 - disk[2 * node] ** 2 - disk[2 * node + 1] ** 2 : 1;
    if (room * factor > 6 && isVisible(screen[2 * node], screen[2 * node + 1])) nodes.push(node);
  }
  return nodes;
}

function drawDot(node, reach, colour) {
  const rgb = palette[hue[node]];
  context.fillStyle = colour ?? `rgb(${rgb & 255} ${(rgb >> 8) & 255} ${(rgb >> 16) & 255})`;
  context.beginPath();
  context.arc(...onScreen(node), reach, 0, 2 * Math.PI);
  context.fill();
}

function drawLabels(nodes) {
  const boxes = [];
  context.font = "12px system-ui, sans-serif";
  context.strokeStyle = "#ffffffdd";
  context.fillStyle = "#1d2430";
  context.lineWidth = 3;
  for (const node of new Set(nodes)) {
    const [at, y] = onScreen(node), text = names[node].slice(0, 40), length = 7 * text.length;
    const x = Math.min(at + 6, size - length);
    const overlaps = (box) => Math.abs(box.y - y) < 14 && x < box.x + box.length && box.x < x + length;
    if (!isVisible(at, y) || boxes.some(overlaps)) continue;
    context.strokeText(text, x, y - 4);
    context.fillText(text, x, y - 4);
    if (boxes.push({ x, y, length }) === MAX_LABELS) break;
  }
}

function draw() {
  waiting = false;
  drawPoints();
  context.setTransform(canvas.width / size, 0, 0, canvas.width / size, 0, 0);
  drawEdges();
  context.beginPath();
  if (isCurved) context.arc(...toScreen(0, 0), scale(), 0, 2 * Math.PI);
  context.stroke();
  const nodes = prominent(), marked = chosen < 0 ? [] : [chosen, ...related, ...nearest];
  nodes.forEach((node) => drawDot(node, 2.5));
  if (chosen >= 0) {
    context.beginPath();
    related.forEach((node) => traceEdge(chosen, node));
    context.strokeStyle = "#d6336c";
    context.lineWidth = 2;
    context.stroke();
    nearest.forEach((node) => drawDot(node, 4, "#f08c00"));
    drawDot(chosen, 5.5, "#d6336c");
  }
  drawLabels([...marked, ...nodes]);
}

function redraw() {
  if (!waiting && size) {
    waiting = true;
    requestAnimationFrame(draw);
  }
}

function distance(a, b) {
  let square = 0;
  for (let k = 0; k < width; k++) square += (place[a * width + k] - place[b * width + k]) ** 2;
  if (data.manifold === "sphere") return 2 * Math.asin(Math.min(Math.sqrt(square) / 2, 1));
  if (!isHyperbolic) return Math.sqrt(square);
  const r = radius[a], s = radius[b];
  return 2 * Math.asinh(Math.sqrt(Math.sinh((r - s) / 2) ** 2 + (Math.sinh(r) * Math.sinh(s) * square) / 4));
}

function list(id, nodes, remark = () => "") {
  const item = (...content) => {
    const row = document.createElement("li");
    row.append(...content);
    return row;
  };
  const rows = nodes.slice(0, MAX_LISTED).map((node) => {
    const button = document.createElement("button"), aside = document.createElement("span");
    button.textContent = names[node];
    aside.textContent = remark(node);
    button.onclick = () => visit(node);
    return item(button, aside);
  });
  if (nodes.length > MAX_LISTED) rows.push(item(`and ${nodes.length - MAX_LISTED} more`));
  element(id).replaceChildren(...(rows.length ? rows : [item("none")]));
}

function choose(node) {
  const above = [], below = [];
  for (let e = 0; e < edges.length; e += 2) {
    if (edges[e] === node) above.push(edges[e + 1]);
    if (edges[e + 1] === node) (data.hierarchy ? below : above).push(edges[e]);
  }
  const lengths = Float64Array.from(names, (_, other) => (other === node ? Infinity : distance(node, other)));
  const bound = lengths.toSorted()[Math.min(NEIGHBORS, count - 1) - 1];
  nearest = [...lengths.keys()].filter((other) => lengths[other] <= bound);
  nearest = nearest.sort((a, b) => lengths[a] - lengths[b]).slice(0, NEIGHBORS);
  chosen = node;
  related = above.slice(0, MAX_EDGES);
  element("details").hidden = false;
  element("chosen").textContent = names[node];
  element("matches").replaceChildren();
  list("parents", above);
  list("neighbors", nearest, (other) => lengths[other].toFixed(2));
  if (data.hierarchy) list("children", below);
  redraw();
}

function visit(node) {
  choose(node);
  centre(node);
}

function search() {
  const text = element("search").value.trim().toLowerCase(), ranks = [[], [], []];
  if (!text) return element("matches").replaceChildren();
  folded.forEach((name, node) => {
    const at = name.indexOf(text);
    if (at >= 0) ranks[at ? 2 : name === text ? 0 : 1].push(node);
  });
  list("matches", ranks.flat());
}

function nodeAt([x, y]) {
  let best = -1, least = 12 ** 2;
  for (let node = 0; node < count; node++) {
    const square = (screen[2 * node] - x) ** 2 + (screen[2 * node + 1] - y) ** 2;
    if (square < least) [best, least] = [node, square];
  }
  return best;
}

const pointer = (event) => [event.offsetX, event.offsetY];
let grab = null;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  grab = { at: pointer(event), moved: false };
};
canvas.onpointermove = (event) => {
  const to = pointer(event);
  if (!grab) return void (canvas.title = names[nodeAt(to)] ?? "");
  if (!grab.moved && Math.hypot(to[0] - grab.at[0], to[1] - grab.at[1]) < 4) return;
  if (isCurved && zoom < 1.5) {
    const factor = 1.5 / scale(), step = Math.hypot(to[0] - grab.at[0], to[1] - grab.at[1]) * factor;
    const short = step ? (factor * Math.tanh(step)) / step : 0;
    translate((to[0] - grab.at[0]) * short, (grab.at[1] - to[1]) * short);
  } else {
    shift = [shift[0] + to[0] - grab.at[0], shift[1] + to[1] - grab.at[1]];
  }
  grab = { at: to, moved: true };
  redraw();
};
canvas.onpointerup = (event) => {
  const node = grab && !grab.moved ? nodeAt(pointer(event)) : -1;
  grab = null;
  if (node >= 0) choose(node);
};
canvas.onpointercancel = () => (grab = null);
canvas.ondblclick = (event) => nodeAt(pointer(event)) >= 0 && centre(nodeAt(pointer(event)));
canvas.onwheel = (event) => {
  event.preventDefault();
  const at = pointer(event), fixed = toDisk(at), pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  zoom = Math.min(Math.max(zoom * Math.exp(-pixels / 400), 1), 1e5);
  const now = toScreen(...fixed);
  shift = zoom === 1 ? [0, 0] : [shift[0] + at[0] - now[0], shift[1] + at[1] - now[1]];
  redraw();
};
element("search").oninput = search;
element("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  search();
  element("matches").querySelector("button")?.click();
};
element("view").onchange = element("reset").onclick = reset;
reset();
new ResizeObserver(() => {
  size = canvas.clientWidth;
  if (!size) return;
  canvas.width = canvas.height = Math.round(size * Math.min(devicePixelRatio, 2));
  image = context.createImageData(canvas.width, canvas.height);
  draw();
}).observe(canvas);
