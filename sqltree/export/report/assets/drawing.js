// Lays out the unfolded part of the tree: as cards for the screen, and as a table for paper.

const canvas = byId("canvas");
const svg = canvas.querySelector("svg");
const drawing = svg.querySelector("g");
const sideways = canvas.classList.contains("right");
const lines = svg.querySelectorAll("path"); // line n - 1 leads to node n
const whole = { width: svg.viewBox.baseVal.width, height: svg.viewBox.baseVal.height };
const PAPER = { width: 860, height: 1000 }; // a larger picture would print too small to read

const nodes = [...svg.querySelectorAll(".node")].map((group, number) => {
  const [x, y] = group.getAttribute("transform").match(/[\d.]+/g).map(Number);
  const card = group.querySelector("rect");
  const mark = group.querySelector(".mark");
  return {
    ...tree.nodes[number],
    number, group, card, mark, x, y,
    width: Number(card.getAttribute("width")),
    height: Number(card.getAttribute("height")),
    foldedWords: mark?.textContent,
    open: false,
  };
});
tree.open.forEach((number) => (nodes[number].open = true));
nodes.forEach((node) => (node.depth = node.parent === null ? 0 : nodes[node.parent].depth + 1));
// Past the second level, a column of cards that the box would cut through starts folded.
const roomAcross = canvas.clientWidth - tree.margin;
for (const node of sideways ? nodes : []) {
  if (node.depth > 2 && node.x + node.width > roomAcross) nodes[node.parent].open = false;
}

// A sideways tree closes up around what is folded. An upright one is small, and keeps its places.
function draw() {
  let top = 0, bottom = 0, right = 0;
  for (const node of nodes) {
    const parent = nodes[node.parent];
    const line = lines[node.number - 1];
    node.shown = !parent || (parent.shown && parent.open);
    if (!node.shown) continue;
    if (node.mark) drawMark(node);
    if (!sideways) continue;
    if (parent && parent.number !== node.number - 1) top = bottom + tree.rowGap;
    node.y = top;
    bottom = Math.max(bottom, top + node.height);
    right = Math.max(right, node.x + node.width + (node.mark ? tree.markWidth : 0));
    node.group.setAttribute("transform", `translate(${node.x} ${node.y})`);
    line?.setAttribute("d", `M${parent.x + parent.width} ${parent.y + tree.port}` +
      `h${tree.levelGap / 2}V${node.y + tree.port}H${node.x}`);
  }
  // Folded cards leave the document: merely hidden, thousands of them would still be laid out.
  const shown = nodes.filter((node) => node.shown);
  drawing.replaceChildren(
    ...shown.slice(1).map((node) => lines[node.number - 1]),
    ...shown.map((node) => node.group),
  );
  const width = sideways ? right + 2 * tree.margin : whole.width;
  const height = sideways ? bottom + 2 * tree.margin : whole.height;
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  byId("tree").classList.toggle("too-large", width > PAPER.width || height > PAPER.height);
  drawOutline(shown);
}

function drawMark(node) {
  const pill = node.mark.querySelector("rect");
  const label = node.mark.querySelector("text");
  const width = node.open ? tree.markHeight : tree.markWidth;
  const left = sideways ? 0 : (tree.markWidth - width) / 2;
  pill.setAttribute("x", left);
  pill.setAttribute("width", width);
  label.setAttribute("x", left + width / 2);
  label.textContent = node.open ? "−" : node.foldedWords;
  node.group.setAttribute("aria-expanded", node.open);
}

function drawOutline(shown) {
  const body = byId("outline").querySelector("tbody");
  body.replaceChildren();
  for (const node of shown) {
    const [label, outcome, rows, rate] = node.line;
    const row = add(body, "tr", "", node.mark ? "" : "leaf");
    add(row, "td", node.number, "number faint");
    add(row, "td", label, "branch").style.setProperty("--depth", Math.min(node.depth, 18));
    add(row, "td", outcome);
    add(row, "td", rows, "number");
    add(row, "td", rate);
    add(row, "td", node.mark && !node.open ? node.foldedWords : "", "number faint");
  }
}
