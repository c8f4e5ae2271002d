// The one selection that all the panes show. A pane changes it only through these functions.
"use strict";

// `place` is {file, line, function}; `offset` and `range` narrow it to an instruction and its columns. `row` is the
// statement, guard or effect of `graph` that was chosen, if one was.
let selection = { place: {} };
const watchers = [];

function select(next) {
  const previous = selection;
  selection = { place: {}, graph: previous.graph, cause: previous.cause, ...next };
  for (const watcher of watchers) watcher(previous);
}

// The graph in view stays if the line is as much a part of it as of any other.
function graphFor(place) {
  const uses = usesAt(place);
  const current = uses.find(({ graph }) => graph === selection.graph);
  return uses.length === 0 || (current && current.statements > 0 === uses[0].statements > 0)
    ? selection.graph
    : uses[0].graph;
}

function selectPlace(place, graph = graphFor(place)) {
  select({ place, graph });
}

function selectInstruction(routine, instruction) {
  const line = instruction.line > 0 ? instruction.line : routine.first;
  const place = { file: selection.place.file, line, function: routine.name };
  select({ place, graph: graphFor(place), offset: instruction.offset, range: instruction });
}

function selectRow(row) {
  const routine = routineAt(row);
  const instruction = routine && instructionsOf(routine).find(({ offset }) => offset === row.offset);
  select({ place: hasPlace(row) ? row : selection.place, row, offset: instruction?.offset, range: instruction });
}

function selectCause(cause, graph = cause.linkedGraphs?.[0] ?? graphFor(cause)) {
  const routine = routineAt(cause);
  const isCulprit = (instruction) =>
    ["line", "end_line", "column", "end_column"].every((key) => instruction[key] === cause[key]);
  const culprit = routine && instructionsOf(routine).findLast(isCulprit);
  select({ cause, graph, place: cause, range: cause, offset: culprit?.offset, isAtCause: true });
}

// Goes to the first statement in the program's own code, or failing that to the first of all.
function selectGraph(graph) {
  const placed = graph.rows.statements.filter(hasPlace);
  const { file, line } = placed.find((row) => !fileNamed(row.file).isLibrary) ?? placed[0] ?? graph;
  select({ graph, place: { file, line } });
}

// ".lit" for a statement or an instruction that the selection means, ".near" for another of its line, or "".
function lightOf(row) {
  if (!isAt(row, selection.place)) return "";
  return selection.offset == null || row.offset == null || row.offset === selection.offset ? ".lit" : ".near";
}

function graphChip(graph, onclick, ...more) {
  const properties = { "--hue": graph.hue, "aria-pressed": graph === selection.graph, onclick };
  return make("button.chip", properties, span("swatch"), graph.name, more);
}
