// The page as a whole: its heading, its theme and its keys.
"use strict";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

const isDark = () => (document.documentElement.dataset.theme ?? (prefersDark.matches ? "dark" : "light")) === "dark";
const nameOtherTheme = () => fill(byId("theme"), isDark() ? "Light" : "Dark");

function switchTheme() {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  nameOtherTheme();
}

// Lets one pane fill the window, or none.
function enlarge(pane) {
  const enlarged = document.querySelector(".enlarged");
  enlarged?.classList.remove("enlarged");
  if (pane !== enlarged) pane?.classList.add("enlarged");
}

function focusPane(number) {
  const pane = document.querySelector(`[data-focus="${number}"]:not([hidden])`);
  if (!pane.closest(".enlarged")) enlarge(null);
  if (pane.closest(".folded")) foldBytecode(false);
  (pane.tabIndex === 0 && pane.id !== "timeline" ? pane : pane.querySelector('[tabindex="0"]'))?.focus();
}

function focusSearch() {
  const field = byId(document.activeElement.closest("#graph-pane") ? "find" : "search");
  if (!field.closest(".enlarged")) enlarge(null);
  field.select();
  field.focus();
}

// [keys, what they do, the action]. Those with no action are handled by the pane that has the focus.
const KEYS = [
  [["/"], "Search the causes, or the graph if it has the focus", focusSearch],
  [["n", "p"], "Next or previous cause", (key) => moveAmongCauses(key === "n" ? 1 : -1)],
  [["]", "["], "Next or previous graph", (key) => moveAmongGraphs(key === "]" ? 1 : -1)],
  [["1", "2", "3", "4", "5"], "Go to the causes, source, bytecode, graph or timeline", focusPane],
  [["↓", "↑", "j", "k"], "Move within a pane; so do Home, End, Page Up and Page Down"],
  [["←", "→"], "Move along the timeline, or through a folded layer's repetitions"],
  [["Enter"], "In the drawing, unfold or fold the layer"],
  [["c"], "Open or fold the consequences of every cause", toggleConsequences],
  [["b"], "Show or hide the bytecode", () => foldBytecode()],
  [["d"], "Switch between the SIR and its drawing", () => showTab(graphView.tab === "drawing" ? "statements" : "drawing")],
  [["g"], "Switch between the SIR and its guards", () => showTab(graphView.tab === "guards" ? "statements" : "guards")],
  [["z"], "Let the pane fill the window", () => enlarge(document.activeElement.closest(".pane"))],
  [["Escape"], "Leave a search, or a pane that fills the window", () => enlarge(null)],
  [["t"], "Switch between light and dark", switchTheme],
  [["?"], "Show this list", () => byId("keys").showModal()],
];

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || byId("keys").open) return;
  if (event.target.matches("input")) {
    if (event.key === "Escape") focusPane(event.target.id === "find" ? 4 : 1);
    return;
  }
  const action = KEYS.find(([keys]) => keys.includes(event.key))?.[2];
  if (action) {
    event.preventDefault();
    action(event.key);
  }
}

function timeText() {
  const { seconds, tracing_seconds: tracing, backend_seconds: backend } = report;
  return `recorded in ${duration(seconds)}${backend > 0 ? ` (${duration(tracing)} tracing, ${duration(backend)} in the backend)` : ""}`;
}

function drawHeading() {
  const title = report.title ?? (report.kind === "diff" ? report.runs.map(runName).join(" → ") : (report.kind ?? "report"));
  const totals = report.details
    ? [counted(report.graphs, "graph"), counted(report.operations, "operation"), timeText()]
    : [report.runs && counted(report.runs.length, "run")];
  const dropped = report.details && graphs.length < report.graphs && 
    (report.other_processes ? "the graphs of other processes are not shown" : `the latest ${graphs.length} graphs are shown`);
  document.title = legible(`${title} · sotdb`);
  fill(byId("title"), title);
  fill(byId("totals"), separated([counted(causes.length, "cause"), ...totals, dropped], " · "));
}

function setUpWindow() {
  document.body.classList.toggle("without-graphs", graphs.length === 0);
  byId("graph-pane").hidden = graphs.length === 0;
  byId("bytecode-pane").hidden = !report.details;
  const rows = KEYS.map(([keys, words]) => make("tr", {}, make("td", {}, keys.map((key) => make("kbd", {}, key))), make("td", {}, words)));
  fill(byId("keys").querySelector("table"), rows);
  for (const button of document.querySelectorAll(".enlarge")) {
    button.addEventListener("click", () => enlarge(button.closest(".pane")));
  }
  byId("show-keys").addEventListener("click", () => byId("keys").showModal());
  byId("close-keys").addEventListener("click", () => byId("keys").close());
  byId("theme").addEventListener("click", switchTheme);
  prefersDark.addEventListener("change", nameOtherTheme);
  document.addEventListener("keydown", press);
  nameOtherTheme();
}

// An address that ends in #SIGNATURE opens at that cause.
function openAtStart() {
  const cause = causesBySignature.get(location.hash.slice(1)) ?? causes[0];
  selection.graph = undefined;
  if (cause) selectCause(cause, cause.linkedGraphs?.[0] ?? graphFor(cause) ?? graphs[0]);
  else if (graphs.length > 0) selectGraph(graphs[0]);
  else select({});
}

drawHeading();
setUpWindow();
setUpCauses();
setUpSource();
setUpBytecode();
setUpDrawing();
setUpGraph();
setUpTimeline();
openAtStart();
addEventListener("hashchange", openAtStart);
