// The report, unpacked and indexed. That of `triage` has no `details`: it knows single lines, and no graphs.
"use strict";

const report = JSON.parse(byId("report").textContent);
const details = report.details ?? { graphs: [], files: [], values: [] };

// See debugger/reports/html/pool.h.
function unpack(table) {
  const rows = [];
  for (let cell = 0; cell < (table?.cells.length ?? 0); ) {
    const row = { index: rows.length };
    for (const column of table.columns) row[column] = details.values[table.cells[cell++]];
    rows.push(row);
  }
  return rows;
}

// ---- Kinds of event ----

const KINDS = new Map([
  ["Crash", { label: "crash", style: "error", sign: "✖" }],
  ["InnerError", { label: "inner error", style: "error", sign: "✖" }],
  ["Mismatch", { label: "mismatch", style: "error", sign: "≠" }],
  ["FallbackError", { label: "fallback", style: "fallback", sign: "▼" }],
  ["BreakGraphError", { label: "break", style: "break", sign: "▲" }],
  ["GuardMiss", { label: "recompile", style: "miss", sign: "◆" }],
]);

const kindOf = (event) => entryOf(KINDS, event, () => ({ label: String(event), style: "error", sign: "●" }));

// ---- Files ----

const LIBRARY_FOLDER = /^.*\/(?:site-packages|dist-packages|lib\/python3\.\d+(?!\/(?:site|dist)-packages))\//;
const files = new Map();
const cellLabels = new Map(details.files.map(({ name, label }) => [name, label])); // In a notebook, such as "In[3]".

function shortName(name) {
  const short = cellLabels.get(name) ?? name.replace(LIBRARY_FOLDER, "");
  return details.folder && short.startsWith(`${details.folder}/`) ? short.slice(details.folder.length + 1) : short;
}

// `lines` maps numbers to text. `uses` and `causes` are by line too, and `calls` has the causes that lie beneath one.
function fileNamed(name) {
  return entryOf(files, name, () => ({
    name,
    short: shortName(name),
    isLibrary: LIBRARY_FOLDER.test(name) || name.startsWith("<frozen"),
    lines: new Map(),
    routines: [],
    uses: new Map(),
    causes: new Map(),
    calls: new Map(),
  }));
}

for (const { name, lines, routines } of details.files) {
  Object.assign(fileNamed(name), { routines, lines: new Map(lines.map(([line, text]) => [line, text.trimEnd()])) });
}

const hasPlace = (row) => row?.file != null && row.line != null;
const isAt = (row, place) => hasPlace(row) && row.file === place.file && row.line === place.line;
const placeText = (row) => (row.file == null ? "" : shortName(row.file) + (row.line == null ? "" : `:${row.line}`));
const briefPlaceText = (row) => placeText(row).replace(/^.*\//, "");

// The innermost function that holds a place, by its name if the place has one.
function routineAt(place) {
  const around = hasPlace(place) ? fileNamed(place.file).routines : [];
  const fits = ({ name, first, last }) => first <= place.line && place.line <= last && name === (place.function ?? name);
  return around.filter(fits).sort((one, other) => other.first - one.first)[0];
}

const instructionsOf = (routine) => (routine.unpacked ??= unpack(routine.instructions));

// ---- Graphs ----

const PARTS = ["statements", "inputs", "guards", "sizes", "effects"];

// Hues a golden section apart keep any few graphs in a row distinct. Yellows are left for the selection.
const graphs = details.graphs.map((summary, index) => ({
  ...summary,
  index,
  hue: Math.round(135 + ((120 + index * 103.1) % 270)) % 360,
  rows: Object.fromEntries(PARTS.map((part) => [part, unpack(summary.tables?.[part])])),
}));

for (const graph of graphs) {
  for (const part of PARTS) {
    for (const row of graph.rows[part].filter(hasPlace)) {
      const byGraph = entryOf(fileNamed(row.file).uses, row.line, () => new Map());
      entryOf(byGraph, graph, () => ({ graph, statements: 0, guards: 0, effects: 0 }))[part]++;
    }
  }
}

// What a line put into each graph: [{graph, statements, guards, effects}]. Graphs that got statements come first.
function usesAt(place) {
  const uses = hasPlace(place) ? [...(fileNamed(place.file).uses.get(place.line)?.values() ?? [])] : [];
  return uses.sort((one, other) => (other.statements > 0) - (one.statements > 0));
}

// ---- Causes ----

const causes = report.causes.map((cause, index) => ({ ...cause, number: index + 1, kind: kindOf(cause.event) }));
const causesBySignature = new Map(causes.map((cause) => [cause.signature, cause]));

for (const cause of causes) {
  // The framework's time for a forecast is not known, and what a mismatch costs is no time.
  if (cause.forecast || cause.event === "Mismatch") cause.seconds = null;
  if (hasPlace(cause)) {
    const file = fileNamed(cause.file);
    entryOf(file.causes, cause.line, () => []).push(cause);
    if (cause.statement && !file.lines.has(cause.line)) file.lines.set(cause.line, cause.statement);
  }
  // A cause in a library is also marked at the line of the program's own that led there.
  if (hasPlace(cause) && fileNamed(cause.file).isLibrary) {
    cause.caller = cause.stack?.find((frame) => hasPlace(frame) && !fileNamed(frame.file).isLibrary);
    if (cause.caller) entryOf(fileNamed(cause.caller.file).calls, cause.caller.line, () => []).push(cause);
  }
}

// ---- Runs and the timeline ----

// Runs are often named by their paths, of which the part that they all share says nothing.
const sharedFolder = (report.runs ?? []).reduce((folder, run) => {
  while (!run.startsWith(folder)) folder = folder.replace(/[^/]*\/?$/, "");
  return folder;
}, report.runs?.[0]?.replace(/[^/]*$/, "") ?? "");
const runName = (run) => (run.startsWith(sharedFolder) && run.slice(sharedFolder.length)) || run;

const moments = (report.timeline ?? []).map((moment) => ({
  ...moment,
  graph: graphs[moment.graph],
  cause: causesBySignature.get(moment.signature),
}));

// A graph was recorded because of the last recompile before it in its step, and ended by the last other event, unless
// it ran on to a return. Any earlier events belong to translations that gave no graph. A mismatch is found after its
// call, so its graph is the one that was recorded last in that step.
let before = {};
for (const moment of moments) {
  before = before.step === moment.step ? before : { step: moment.step };
  if (moment.event === "Mismatch") {
    moment.answer = before.graph;
    if (moment.cause && before.graph) (moment.cause.linkedGraphs ??= []).push(before.graph);
  } else if (moment.cause) {
    before[moment.event === "GuardMiss" ? "start" : "end"] = moment;
  } else if (moment.graph) {
    const { graph, step } = moment;
    const events = [before.start, graph.end !== "return" && before.end].filter(Boolean);
    Object.assign(graph, { step, causes: [...new Set(events.map(({ cause }) => cause))] });
    for (const event of events) {
      event.answer = graph;
      if (event.consequence == null) (event.cause.linkedGraphs ??= []).push(graph);
    }
    before = { step, graph };
  }
}
