// Describes the chosen node.

const panel = byId("panel");
const stored = (indexes) => indexes.map((index) => tree.strings[index]);

function describe(node) {
  panel.replaceChildren();
  add(panel, "h3", `Node ${node.number}`);
  const rule = add(panel, "ul");
  stored(node.rule).forEach((condition) => add(rule, "li", condition));
  add(panel, "p", node.facts);
  add(panel, "p", tree.strings[node.verdict], "verdict");
  addSql(panel, "WHERE clause", stored(node.where).join("\nAND "), node.selects);
  addScores("Each column's best split", tree.scoreNames, node.candidates, node);
  if (node.unlisted) add(panel, "p", `… and ${node.unlisted} weaker`, "faint");
  if (node.candidates.length) addMeanings(tree.scoreNames);
  addScores("With the next level's splits", tree.lookaheadNames, node.lookahead, node);
  if (node.sql) {
    addSql(panel, "SQL that recounts this node", stored(node.sql).join("\n"));
  } else {
    add(panel, "p", `For SQL that recounts it: sqltree explain MODEL ${node.number}`, "faint");
  }
  panel.scrollTop = 0;
}

function addScores(heading, names, rows, node) {
  if (!rows.length) return;
  add(panel, "h4", heading);
  const table = add(panel, "table");
  const head = add(table, "tr");
  add(head, "th", "column");
  names.forEach(([name]) => add(head, "th", name, "number"));
  for (const [column, ...scores] of rows) {
    const row = add(table, "tr", "", column === node.splitOn ? "chosen" : "");
    add(row, "td", tree.strings[column]);
    scores.forEach((score) => add(row, "td", score, "number"));
  }
}

function addMeanings(names) {
  for (const [name, meaning] of names.filter(([, meaning]) => meaning)) {
    const line = add(panel, "p", "", "faint meaning");
    add(line, "b", name);
    line.append(`: ${meaning}`);
  }
}

function addSql(parent, heading, sql, about) {
  const button = add(add(parent, "h4", heading), "button", "Copy");
  if (about) add(parent, "p", about, "selects");
  const block = add(parent, "pre", sql);
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(sql);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block);
      button.textContent = "Selected"; // the browser refused, so the reader copies it
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}
