// The source: each line in the colours of the graphs that it went into, with its causes beneath it.
"use strict";

const STRIPES_SHOWN = 6;

const sourceList = new List(byId("source"), drawSourceRow, (row) => {
  if (row.cause) selectCause(row.cause);
  else if (row.line) selectPlace({ file: row.file, line: row.line });
});

// The program's own files come first, and among those the ones with causes.
const listedFiles = [...files.values()].sort(
  (one, other) =>
    one.isLibrary - other.isLibrary || other.causes.size - one.causes.size || one.short.localeCompare(other.short),
);

function sourceRows(file) {
  const rows = [];
  const numbers = new Set([file.lines, file.causes, file.calls, file.uses].flatMap((lines) => [...lines.keys()]));
  const starts = new Map(file.routines.map((routine) => [routine.first, routine.qualified_name]));
  let previous = -1;
  let quote;
  for (const line of [...numbers].sort((one, other) => one - other)) {
    if (line !== previous + 1) {
      rows.push({ minor: true, heading: starts.get(line) ?? file.causes.get(line)?.[0].function ?? "⋯" });
      quote = undefined;
    }
    const text = file.lines.get(line);
    const scanned = scanLine(text ?? "", quote);
    rows.push({ file: file.name, line, text, tokens: scanned.tokens });
    for (const cause of file.causes.get(line) ?? []) {
      rows.push({ minor: true, cause, note: [`${headline(cause)} `, `[${cause.reason}]`] });
      if (cause.hint) rows.push({ minor: true, cause, hint: cause.hint });
    }
    for (const cause of file.calls.get(line) ?? []) {
      rows.push({ minor: true, cause, note: [`in ${cause.function}: `, headline(cause)], isBeneath: true });
    }
    previous = line;
    quote = scanned.quote;
  }
  return rows;
}

function drawNote({ cause, note, hint, isBeneath }) {
  const body = hint
    ? span("hint", "hint: ", prose(hint))
    : [make("b", {}, `${cause.kind.sign} ${cause.number} `), prose(note[0]), span("faint", note[1])];
  const classes = `${cause.kind.style}${isBeneath ? ".beneath" : ""}${cause === selection.cause ? ".current" : ""}`;
  return make(`div.note.${classes}`, {}, span("gutter"), span("words", body));
}

function drawSourceRow(row) {
  if (row.heading) return make("div.heading", {}, span("gutter"), row.heading);
  if (row.cause) return drawNote(row);
  const uses = usesAt(row);
  const stripes = uses.slice(0, STRIPES_SHOWN).map(({ graph, statements }) => {
    return make(statements > 0 ? "i" : "i.weak", { "--hue": graph.hue, title: graph.name });
  });
  const tint = uses.find(({ graph }) => graph === selection.graph) ?? uses[0];
  const classes = `${tint ? (tint.statements > 0 ? ".recorded" : ".read") : ""}${isAt(row, selection.place) ? ".lit" : ""}`;
  return make(
    `div.line${classes}`,
    { "data-line": row.line, "--indent": row.text?.match(/^ */)[0].length ?? 0, ...(tint && { "--hue": tint.graph.hue }) },
    span("gutter", span("number", row.line), span("stripes", stripes)),
    row.text == null ? span("code.faint", "(no source)") : span("code", colouredLine(row, selection.range)),
  );
}

function drawLineSummary() {
  const { place } = selection;
  const uses = usesAt(place);
  const current = uses.find(({ graph }) => graph === selection.graph);
  const parts = ["statement", "guard", "effect"].map((noun) => current?.[`${noun}s`] && counted(current[`${noun}s`], noun));
  const chips = uses.slice(0, 4 * CHIPS_SHOWN).map(({ graph }) => graphChip(graph, () => selectPlace(place, graph)));
  const words = current ? [separated(parts, ", "), ` in ${current.graph.name}`] : uses.length === 0 && "in no graph";
  fill(byId("line-summary"), hasPlace(place) && [span("faint", `Line ${place.line}: `, words), uses.length > 1 && chips]);
}

function followPlace() {
  const file = selection.place.file == null ? null : fileNamed(selection.place.file);
  const rows = file ? (file.rows ??= sourceRows(file)) : [];
  byId("file").selectedIndex = listedFiles.indexOf(file);
  byId("file").title = legible(file?.name ?? "");
  sourceList.emptyText = selection.isAtCause ? "The place of this cause is not known." : "There is no source to show.";
  sourceList.show(rows, rows.findIndex((row) => isAt(row, selection.place)));
  drawLineSummary();
}

function selectFile(file) {
  const [line] = [file.causes, file.calls, file.uses, file.lines].flatMap((lines) => [...lines.keys()].slice(0, 1));
  selectPlace({ file: file.name, line });
}

function setUpSource() {
  const options = listedFiles.map((file) => {
    const count = [...file.causes.values()].flat().length;
    return make("option", {}, file.short, count > 0 && `  (${counted(count, "cause")})`);
  });
  fill(byId("file"), options).addEventListener("change", () => selectFile(listedFiles[byId("file").selectedIndex]));
  byId("line-summary").hidden = graphs.length === 0;
  watchers.push(followPlace);
}
