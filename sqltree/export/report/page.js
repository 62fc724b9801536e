// Folds the report's tree, describes the selected node, and sorts the segments.
// Users' text reaches the page through textContent alone.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("nodes").textContent);
const canvas = byId("canvas");
const svg = canvas.querySelector("svg");
const sideways = canvas.classList.contains("right");
const lines = svg.querySelectorAll("path"); // line n - 1 leads to node n
const words = (indexes) => indexes.map((index) => data.strings[index]);
const whole = { width: svg.viewBox.baseVal.width, height: svg.viewBox.baseVal.height };

const nodes = [...svg.querySelectorAll(".node")].map((group, number) => {
  const { e: x, f: y } = group.transform.baseVal.getItem(0).matrix;
  const { width, height } = group.querySelector("rect");
  const mark = group.querySelector(".mark");
  return {
    ...data.nodes[number],
    number, group, x, y, mark,
    width: width.baseVal.value,
    height: height.baseVal.value,
    foldedWords: mark?.textContent,
    open: data.open.includes(number),
  };
});
let selected = nodes[0];
let zoom = 1;

function drawMark(node) {
  const pill = node.mark.querySelector("rect");
  const label = node.mark.querySelector("text");
  const width = node.open ? data.markHeight : data.markWidth;
  const left = sideways ? 0 : (data.markWidth - width) / 2;
  pill.setAttribute("x", left);
  pill.setAttribute("width", width);
  label.setAttribute("x", left + width / 2);
  label.textContent = node.open ? "−" : node.foldedWords;
  node.group.setAttribute("aria-expanded", node.open);
}

// A sideways tree closes up around what is folded. An upright one is small, and keeps its places.
function draw() {
  let top = 0, bottom = 0, right = 0;
  for (const node of nodes) {
    const parent = nodes[node.parent];
    const line = lines[node.number - 1];
    node.shown = !parent || (parent.shown && parent.open);
    node.group.classList.toggle("away", !node.shown);
    line?.classList.toggle("away", !node.shown);
    if (!node.shown) continue;
    if (node.mark) drawMark(node);
    if (!sideways) continue;
    if (parent && parent.number !== node.number - 1) top = bottom + data.rowGap;
    node.y = top;
    bottom = Math.max(bottom, top + node.height);
    right = Math.max(right, node.x + node.width + (node.mark ? data.markWidth : 0));
    node.group.setAttribute("transform", `translate(${node.x} ${node.y})`);
    line?.setAttribute("d", `M${parent.x + parent.width} ${parent.y + data.port}` +
      `h${data.levelGap / 2}V${node.y + data.port}H${node.x}`);
  }
  const width = sideways ? right + 2 * data.margin : whole.width;
  const height = sideways ? bottom + 2 * data.margin : whole.height;
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.setAttribute("width", width * zoom);
  svg.setAttribute("height", height * zoom);
}

function add(parent, tag, text = "", className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  child.className = className;
  return child;
}

function addScores(panel, heading, names, rows, node) {
  if (!rows.length) return;
  add(panel, "h3", heading);
  const table = add(panel, "table");
  const head = add(table, "tr");
  ["column", ...names].forEach((name, i) => add(head, "th", name, i ? "number" : ""));
  for (const [column, ...scores] of rows) {
    const row = add(table, "tr", "", column === node.splitOn ? "chosen" : "");
    add(row, "td", data.strings[column]);
    scores.forEach((score) => add(row, "td", score, "number"));
  }
}

function addSql(panel, heading, sql) {
  const button = add(add(panel, "h3", heading), "button", "Copy");
  const block = add(panel, "pre", sql);
  button.onclick = async () => {
    getSelection().selectAllChildren(block);
    try {
      await navigator.clipboard.writeText(sql);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // the browser refused, so the reader copies it
    }
  };
}

function select(node) {
  selected.group.classList.remove("selected");
  selected = node;
  node.group.classList.add("selected");
  const panel = byId("panel");
  panel.replaceChildren();
  add(panel, "h2", `Node ${node.number}`);
  const rule = add(panel, "ul");
  words(node.rule).forEach((condition) => add(rule, "li", condition));
  add(panel, "p", node.facts);
  add(panel, "p", data.strings[node.verdict], "faint");
  addScores(panel, "Candidates", data.scoreNames, node.candidates, node);
  if (node.unlisted) add(panel, "p", `… and ${node.unlisted} weaker`, "faint");
  addScores(panel, "Looking ahead", data.lookaheadNames, node.lookahead, node);
  if (node.where) addSql(panel, "WHERE clause", node.where);
  addSql(panel, "SQL that recounts this node", words(node.sql).join("\n"));
}

function reveal(node) {
  for (let above = nodes[node.parent]; above; above = nodes[above.parent]) above.open = true;
  draw();
  select(node);
  node.group.scrollIntoView({ block: "center", inline: "center" });
}

function toggle(node) {
  node.open = !node.open;
  draw();
}

for (const node of nodes) {
  node.group.setAttribute("tabindex", 0);
  node.group.setAttribute("role", "button");
  node.group.onclick = (event) => {
    if (event.target.closest(".mark")) toggle(node);
    select(node);
  };
  node.group.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    if (event.key === " ") toggle(node);
    select(node);
  };
}

function openWhere(isOpen) {
  nodes.forEach((node) => (node.open = isOpen(node)));
  draw();
}

function zoomTo(scale) {
  zoom = Math.min(Math.max(scale, 0.1), 3);
  draw();
}

function fitWidth(leastZoom) {
  const room = canvas.offsetWidth - 20; // allowing for a scroll bar
  zoomTo(Math.max(Math.min(room / svg.viewBox.baseVal.width, sideways ? 1 : 1.25), leastZoom));
}

byId("unfold").onclick = () => openWhere(() => true);
byId("fold").onclick = () => openWhere((node) => node.number === 0);
byId("zoom-out").onclick = () => zoomTo(zoom / 1.25);
byId("zoom-in").onclick = () => zoomTo(zoom * 1.25);
byId("fit").onclick = () => fitWidth(0);

const segments = byId("segments").querySelector("table");
const headings = [...segments.tHead.rows[0].cells];
for (const row of segments.tBodies[0].rows) {
  row.onclick = () => reveal(nodes[row.cells[0].textContent]);
}
headings.forEach((heading, index) => {
  heading.onclick = () => {
    const sign = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = ({ cells: { [index]: a } }, { cells: { [index]: b } }) =>
      heading.classList.contains("number")
        ? !a.dataset.value - !b.dataset.value || sign * (a.dataset.value - b.dataset.value)
        : sign * a.textContent.localeCompare(b.textContent);
    segments.tBodies[0].append(...[...segments.tBodies[0].rows].sort(order));
  };
});

canvas.classList.add("live");
draw();
fitWidth(0.75);
select(selected);
