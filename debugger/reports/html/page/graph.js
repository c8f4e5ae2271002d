// The graph in view: its summary, and a tab for its drawing and for each of its tables.
"use strict";

const TABS = { drawing: "Drawing", statements: "SIR", inputs: "Inputs", guards: "Guards", sizes: "Sizes", effects: "Effects" };
const WIDEST_RESULT = 22;

const graphView = { tab: "statements", graph: null, search: "", rows: [], resultWidth: 0 };
const rowList = new List(byId("rows"), drawGraphRow, selectRow);

const partInView = () => (graphView.tab === "drawing" ? "statements" : graphView.tab);
const resultText = ({ symbol, type }) => [symbol, type].filter(Boolean).join(": ");
const rowText = (row) => `${resultText(row)} ${row.text ?? row.source} ${placeText(row)}`;

function drawGraphRow(row) {
  const padding = " ".repeat(Math.max(graphView.resultWidth - resultText(row).length, 0));
  const body = row.text ?? row.source;
  const result = row.symbol && [span("symbol", row.symbol), span("faint", row.type && `: ${row.type}`, padding, body && " = ")];
  return make(
    `div.statement${lightOf(row)}`,
    { title: cut(rowText(row), 1000) },
    span("code", result, cut(body ?? "", 1000)),
    span("where", briefPlaceText(row)),
  );
}

function whyNoRows(graph, part) {
  if (!graph.tables) return "The page had reached its limit on size, so it has only the summary of this graph.";
  if (!graph.tables[part]) return `This translator does not list a graph's ${part}.`;
  return graph.rows[part].length > 0 ? "Nothing matches." : `This graph has no ${part === "sizes" ? "symbolic sizes" : part}.`;
}

function drawGraphSummary(graph) {
  const causeLink = (cause) => link(() => selectCause(cause, graph), span(`sign.${cause.kind.style}`, cause.kind.sign), ` ${cause.kind.label} ${cause.number}`);
  const facts = [
    graph.step != null && `step ${graph.step}`,
    graph.seconds != null && duration(graph.seconds),
    graph.replays != null && counted(graph.replays, "replay"),
    graph.end && `ends: ${graph.end}`,
    ...(graph.causes ?? []).map(causeLink),
  ];
  fill(byId("graph-summary"), separated(facts, " · "));
  byId("graph").selectedIndex = graph.index;
  byId("graph-pane").style.setProperty("--hue", graph.hue);
}

function drawTabs(graph) {
  for (const button of byId("tabs").children) {
    const { tab } = button.dataset;
    const rows = graph.tables?.[tab] && graph.rows[tab];
    const isLit = rows?.some(lightOf);
    button.setAttribute("aria-pressed", tab === graphView.tab);
    fill(button, TABS[tab], rows && span(isLit ? "count.lit" : "count", rows.length.toLocaleString("en")));
  }
}

// The rows that pass the search. Finding them costs a pass over all, so they are cached until the view changes.
function rowsInView(graph) {
  const [part, search] = [partInView(), byId("find").value];
  if (graph !== graphView.graph || part !== graphView.part || search !== graphView.search) {
    const rows = search ? graph.rows[part].filter((row) => matches(rowText(row), search)) : graph.rows[part];
    const widths = rows.map((row) => resultText(row).length).filter((width) => width <= WIDEST_RESULT);
    Object.assign(graphView, { graph, part, search, rows, resultWidth: widths.reduce((a, b) => Math.max(a, b), 0) });
  }
  return graphView.rows;
}

// The row to scroll to: the chosen one, or else a highlighted one. At a break that is the last, where the graph ends.
function rowInFocus(rows) {
  const find = selection.isAtCause && selection.cause.event !== "GuardMiss" ? "findLastIndex" : "findIndex";
  const candidates = [rows.indexOf(selection.row), rows[find]((row) => lightOf(row) === ".lit"), rows[find](lightOf)];
  return candidates.find((index) => index >= 0) ?? -1;
}

function followGraph() {
  const { graph } = selection;
  if (!graph) return;
  const rows = rowsInView(graph);
  const index = rowInFocus(rows);
  const isDrawing = graphView.tab === "drawing";
  drawGraphSummary(graph);
  drawTabs(graph);
  byId("rows").hidden = isDrawing;
  byId("drawing").hidden = !isDrawing;
  rowList.emptyText = whyNoRows(graph, partInView());
  if (isDrawing) showDrawing(graph, rows[index]);
  else rowList.show(rows, index);
}

function showTab(tab) {
  const hadFocus = document.activeElement.dataset.focus === "4";
  graphView.tab = tab;
  followGraph();
  if (hadFocus) byId(tab === "drawing" ? "drawing" : "rows").focus();
}

function moveAmongGraphs(distance) {
  if (graphs.length > 0) selectGraph(graphs[clamp(selection.graph.index + distance, 0, graphs.length - 1)]);
}

function setUpGraph() {
  const options = graphs.map((graph) =>
    make("option", {}, separated([graph.name, counted(graph.operations, "operation"), graph.function], " · ")),
  );
  fill(byId("graph"), options).addEventListener("change", () => selectGraph(graphs[byId("graph").selectedIndex]));
  fill(byId("tabs"), Object.keys(TABS).map((tab) => make("button", { "data-tab": tab, onclick: () => showTab(tab) })));
  byId("find").addEventListener("input", followGraph);
  byId("find").addEventListener("keydown", (event) => {
    const { rows } = graphView;
    if (event.key === "Enter" && rows.length > 0) selectRow(rows[(rows.indexOf(selection.row) + 1) % rows.length]);
  });
  watchers.push(followGraph);
}
