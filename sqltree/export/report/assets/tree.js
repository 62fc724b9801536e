// Choosing, folding and zooming, by mouse and by keyboard. The chosen node stays in view.

let selected = nodes[0];
let zoom = 1;

function select(node) {
  highlight(selected, false);
  selected = node;
  highlight(node, true);
  describe(node);
}

// The whole tree is one stop for the Tab key, at its chosen node.
function highlight(node, chosen) {
  node.group.classList.toggle("selected", chosen);
  node.group.setAttribute("aria-selected", chosen);
  node.group.setAttribute("tabindex", chosen ? 0 : -1);
}

function refresh() {
  for (let above = nodes[selected.parent]; above; above = nodes[above.parent]) above.open = true;
  draw();
  resize();
}

function resize() {
  svg.setAttribute("width", svg.viewBox.baseVal.width * zoom);
  svg.setAttribute("height", svg.viewBox.baseVal.height * zoom);
  const card = selected.group.getBoundingClientRect();
  const view = canvas.getBoundingClientRect();
  const [left, top] = [card.left - view.left, card.top - view.top];
  if (left < 0 || left + card.width > canvas.clientWidth) {
    canvas.scrollLeft += left - Math.max(canvas.clientWidth - card.width, 0) / 2;
  }
  if (top < 0 || top + card.height > canvas.clientHeight) {
    canvas.scrollTop += top - (canvas.clientHeight - card.height) / 2;
  }
}

function zoomTo(scale) {
  zoom = Math.min(Math.max(scale, 0.5), 3);
  resize();
}

function goTo(node, open = node.open) {
  const redraw = !node.shown || open !== node.open; // which takes a while if thousands are shown
  node.open = open;
  select(node);
  if (redraw) refresh();
  else resize();
  node.group.focus({ preventScroll: true });
}

function reveal(node) {
  zoom = Math.max(zoom, 1);
  goTo(node);
  canvas.scrollIntoView({ block: "nearest" });
}

function openAll(open) {
  nodes.forEach((node) => (node.open = open || node.number === 0));
  refresh();
}

function neighbour(step) {
  const shown = nodes.filter((node) => node.shown);
  return shown[shown.indexOf(selected) + step] ?? selected;
}

const KEYS = {
  ArrowDown: () => goTo(neighbour(1)),
  ArrowUp: () => goTo(neighbour(-1)),
  ArrowRight: (node) => (node.mark && node.open ? goTo(neighbour(1)) : goTo(node, true)),
  ArrowLeft: (node) =>
    node.mark && node.open ? goTo(node, false) : goTo(nodes[node.parent] ?? node),
  Home: () => goTo(nodes[0]),
  Enter: (node) => goTo(node),
  " ": (node) => goTo(node, !node.open),
};

const nodeAt = (event) => nodes[event.target.closest(".node")?.dataset.node];

svg.onclick = (event) => {
  const node = nodeAt(event);
  if (node) goTo(node, event.target.closest(".mark") ? !node.open : node.open);
};
svg.addEventListener("keydown", (event) => {
  const node = nodeAt(event);
  if (!node || !KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key](node);
  selected.card.scrollIntoView({ block: "nearest", inline: "nearest" });
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-reveal]");
  if (link) reveal(nodes[link.dataset.reveal]);
});
byId("unfold").onclick = () => openAll(true);
byId("fold").onclick = () => openAll(false);
byId("zoom-out").onclick = () => zoomTo(zoom / 1.2);
byId("zoom-in").onclick = () => zoomTo(zoom * 1.2);
byId("fit").onclick = () => zoomTo(Math.min(canvas.clientWidth / svg.viewBox.baseVal.width, 1.25));

svg.setAttribute("role", "tree");
for (const node of nodes) {
  node.group.setAttribute("role", "treeitem");
  node.group.setAttribute("aria-level", node.depth + 1);
  node.group.setAttribute("tabindex", -1);
}
select(selected);
draw();
canvas.classList.add("live");
resize();
