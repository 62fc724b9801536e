// Sorts the segments, lists them all on request, and changes the class that they rate.

const segments = dataOf("segment-data");
const segmentTable = byId("segments").querySelector("table");
const segmentRows = segmentTable.tBodies[0];
const headings = [...segmentTable.tHead.rows[0].cells];
const columnOf = (key) => headings.findIndex((heading) => heading.dataset.key === key);
const byWords = new Intl.Collator("en", { numeric: true }).compare; // so 8 comes before 16
let rowsListed = segments.rowsAtFirst;

function list(rows) {
  rows.forEach((row, place) => row.classList.toggle("later", place >= rowsListed));
  segmentRows.append(...rows);
}

function sortBy(heading, order) {
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", order);
  const sign = order === "ascending" ? 1 : -1;
  const byFigure = ({ dataset: a }, { dataset: b }) =>
    !a.value - !b.value || sign * (a.value - b.value); // a missing figure comes last
  const compare = heading.classList.contains("number")
    ? byFigure
    : (a, b) => sign * byWords(a.textContent, b.textContent);
  const column = heading.cellIndex;
  list([...segmentRows.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
  if (segmentTable.getBoundingClientRect().top < 0) segmentTable.scrollIntoView();
}

// As in the printout, a share reads as 0% or 100% only if it is.
function percent(share) {
  if (share > 1e-9 && share < 0.0005) return "<0.1%";
  if (share < 1 - 1e-9 && share > 0.9995) return ">99.9%";
  return `${(100 * share).toFixed(1)}%`;
}

function setFigure(row, key, value, write) {
  const cell = row.cells[columnOf(key)];
  if (!cell) return;
  const known = Number.isFinite(value);
  cell.firstChild.textContent = known ? write(value) : "–";
  cell.dataset.value = known ? value : "";
}

function rateClass(choice) {
  for (const row of segmentRows.rows) {
    const leaf = segments.leaves[row.dataset.reveal];
    const index = choice === "own" ? leaf.own : Number(choice);
    for (const key of ["rate", "estimate", "heldRate"]) {
      setFigure(row, key, leaf[key]?.[index], percent);
    }
    const rate = leaf.rate?.[index];
    setFigure(row, "lift", rate / segments.overall[index], (lift) => `${lift.toFixed(2)}×`);
    const bar = row.querySelector(".bar i");
    bar.style.width = `${100 * (rate ?? 0)}%`;
    bar.style.background = segments.colours[index];
  }
  sortBy(headings[columnOf(choice === "own" ? "share" : segments.ranking)], "descending");
}

for (const heading of headings) {
  const [first, second] = heading.classList.contains("number")
    ? ["descending", "ascending"]
    : ["ascending", "descending"];
  heading.onclick = () =>
    sortBy(heading, heading.getAttribute("aria-sort") === first ? second : first);
}
byId("rated")?.addEventListener("change", (event) => rateClass(event.target.value));
byId("more")?.querySelector("button").addEventListener("click", () => {
  const firstNew = segmentRows.rows[rowsListed];
  rowsListed = Infinity;
  list([...segmentRows.rows]);
  byId("more").remove();
  firstNew.querySelector("button").focus();
});
