// The bytecode of the function that holds the selection.
"use strict";

const bytecodeView = { routine: undefined, makers: new Set() };
const bytecodeList = new List(byId("bytecode"), drawInstruction, (row) => selectInstruction(bytecodeView.routine, row));

const lightOfInstruction = (row) => lightOf({ ...row, file: selection.place.file });

function drawInstruction(row) {
  const startsLine = row.line > 0 && row.line !== bytecodeList.items[row.index - 1]?.line;
  const stripe = bytecodeView.makers.has(row.offset) && make("i", { "--hue": selection.graph.hue });
  return make(
    `div.instruction${lightOfInstruction(row)}`,
    {},
    span("gutter", span("number", startsLine && row.line), span("stripes", stripe)),
    span("offset", `+${row.offset}`),
    span("opname", row.opname),
    span("faint", row.operand),
  );
}

function followRoutine() {
  const { place, graph } = selection;
  const routine = routineAt(place);
  const rows = routine ? instructionsOf(routine) : [];
  const isHere = ({ file, line, function: name }) =>
    file === place.file && name === routine?.name && routine.first <= line && line <= routine.last;
  bytecodeView.routine = routine;
  bytecodeView.makers = new Set(graph?.rows.statements.filter(isHere).map(({ offset }) => offset));
  fill(byId("routine"), routine?.qualified_name);
  bytecodeList.emptyText = "The bytecode of this place is not known.";
  const first = rows.findIndex((row) => lightOfInstruction(row) === ".lit");
  bytecodeList.show(rows, selection.offset == null ? first : rows.findIndex(({ offset }) => offset === selection.offset));
}

function foldBytecode(folds = !byId("bytecode-pane").classList.contains("folded")) {
  byId("bytecode-pane").classList.toggle("folded", folds);
  byId("fold").setAttribute("aria-expanded", !folds);
  if (folds) byId("bytecode-pane").classList.remove("enlarged");
  else followRoutine();
}

function setUpBytecode() {
  byId("fold").addEventListener("click", () => foldBytecode());
  watchers.push(followRoutine);
}
