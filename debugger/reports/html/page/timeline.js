// The timeline: a column for each step in which something was translated, and a lane for each rank of each run.
"use strict";

const MOST_COLUMNS = 200; // Past this, a column covers several steps.
const MOST_MARKS = 4000;
const MOST_LANES = 256;

const marks = []; // [{element, moment, lane}], lane by lane.

// [{first, last, isQuiet}]. A stretch of steps in which nothing was translated is one quiet column.
function timelineColumns() {
  const steps = [...new Set(moments.map(({ step }) => step))].sort((one, other) => one - other);
  const size = Math.ceil(steps.length / MOST_COLUMNS);
  const columns = [];
  const addQuiet = (end) => {
    const first = columns.at(-1)?.last + 1;
    if (first < end) columns.push({ first, last: end - 1, isQuiet: true });
  };
  for (let index = 0; index < steps.length; index += size) {
    const covered = steps.slice(index, index + size);
    addQuiet(covered[0]);
    columns.push({ first: covered[0], last: covered.at(-1), covered });
  }
  if (!report.timeline_is_cut) addQuiet(report.steps + 1);
  return columns;
}

function timelineLanes(columns) {
  const columnOf = new Map(columns.flatMap(({ covered }, index) => (covered ?? []).map((step) => [step, index])));
  const lanes = new Map();
  for (const moment of moments) {
    const { run = "", rank } = moment;
    const lane = entryOf(lanes, `${rank} ${run}`, () => ({ run, rank, cells: new Map() }));
    entryOf(lane.cells, columnOf.get(moment.step), () => []).push(moment);
  }
  return [...lanes.values()].sort((one, other) => one.run.localeCompare(other.run) || one.rank - other.rank);
}

function eventWords({ event, cause, consequence }) {
  const { label } = kindOf(event);
  if (!cause) return label;
  if (consequence && event !== cause.event) return `${label}: ${consequence}\nfrom ${cause.kind.label} ${cause.number}`;
  return `${label} ${cause.number}: ${headline(cause)}\n${placeText(cause)}`;
}

function drawMark(moment, lane, slowest) {
  const { graph, cause, event, count = 1 } = moment;
  const onclick = () => (graph ? selectGraph(graph) : cause && selectCause(cause, moment.answer));
  const words = graph
    ? `${graph.name}: ${counted(graph.operations, "operation")}, ${duration(graph.seconds ?? 0)}`
    : event
      ? eventWords(moment)
      : "a translation";
  const title = `Step ${moment.step}, ${count > 1 ? `${count} times: ` : ""}${words}`;
  const properties = { title, "aria-label": title, tabindex: marks.length === 0 ? 0 : -1, onclick };
  const size = graph && { "--hue": graph.hue, "--share": Math.sqrt((graph.seconds ?? 0) / slowest) };
  const element = event
    ? make(`button.mark.sign.${kindOf(event).style}`, properties, kindOf(event).sign, count > 1 && make("sub", {}, count))
    : make(graph ? "button.mark.translation" : "button.mark.translation.unknown", { ...properties, ...size });
  marks.push({ element, moment, lane });
  return element;
}

function drawTimeline() {
  const columns = timelineColumns();
  const all = timelineLanes(columns);
  const lanes = all.slice(0, MOST_LANES);
  const cellCount = lanes.reduce((sum, { cells }) => sum + cells.size, 0);
  const room = Math.max(Math.floor(MOST_MARKS / cellCount), 1);
  const slowest = graphs.reduce((most, { seconds }) => Math.max(most, seconds ?? 0), 1e-9);
  const headings = columns.map(({ first, last }) => make("th", {}, first === last ? first : `${first}–${last}`));
  const quietWords = causes.some(({ eager }) => eager?.length > 0) ? "cached or eager" : "cached";
  const rows = lanes.map((lane) => {
    const cells = columns.map(({ isQuiet }, index) => {
      const here = lane.cells.get(index) ?? [];
      const drawn = here.slice(0, room).map((moment) => drawMark(moment, lane, slowest));
      const rest = here.length > room && span("faint", `+${here.length - room}`);
      return isQuiet ? make("td.quiet", {}, report.steps != null && quietWords) : make("td", {}, drawn, rest);
    });
    const name = separated([cutStart(runName(lane.run), 28), lane.rank != null && `rank ${lane.rank}`], " · ");
    return make("tr", {}, make("th", { scope: "row", title: lane.run }, name), cells);
  });
  const heading = make("tr", {}, make("th", { scope: "row" }, "step"), headings);
  fill(byId("timeline"), make("table", {}, make("thead", {}, heading), make("tbody", {}, rows)));
  const events = new Set(moments.map(({ event }) => event ?? null));
  fill(
    byId("legend"),
    events.has(null) && make("span", {}, span("mark.translation.unknown"), graphs.length > 0 ? " graph (taller took longer)" : " translation"),
    [...KINDS].map(([event, kind]) => events.has(event) && make("span", {}, span(`sign.${kind.style}`, kind.sign), ` ${kind.label}`)),
    !report.details && make("span", {}, "In a log, each compile counts as a step"),
    all.length > lanes.length && make("span", {}, `The first ${lanes.length} of ${all.length} lanes`),
    report.timeline_is_cut && make("span", {}, `Only the first ${counted(moments.length, "mark")} were kept`),
  );
}

function followOnTimeline(previous) {
  if (selection.graph === previous.graph && selection.cause === previous.cause) return;
  for (const { element, moment } of marks) {
    const isCurrent = moment.graph ? moment.graph === selection.graph : moment.cause && moment.cause === selection.cause;
    element.classList.toggle("current", Boolean(isCurrent));
  }
  const current = marks.find(({ moment }) => (selection.graph ? moment.graph === selection.graph : moment.cause === selection.cause));
  if (!byId("timeline").contains(document.activeElement)) scrollWithin(byId("timeline"), current?.element);
}

// Left and right go from mark to mark; up and down, to the same step of another lane.
function pressOnTimeline(event) {
  const index = marks.findIndex(({ element }) => element === event.target);
  if (index < 0) return;
  const { lane, moment } = marks[index];
  const goals = {
    ArrowLeft: () => marks[index - 1],
    ArrowRight: () => marks[index + 1],
    ArrowUp: () => marks.findLast((mark, at) => at < index && mark.lane !== lane && mark.moment.step <= moment.step),
    ArrowDown: () => marks.find((mark, at) => at > index && mark.lane !== lane && mark.moment.step >= moment.step),
    Home: () => marks[0],
    End: () => marks.at(-1),
  };
  const goal = goals[event.key]?.();
  if (!goal) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  goal.element.tabIndex = 0;
  goal.element.focus();
  goal.element.click();
}

function setUpTimeline() {
  byId("timeline-pane").hidden = moments.length === 0;
  if (moments.length === 0) return;
  drawTimeline();
  byId("timeline").addEventListener("keydown", pressOnTimeline);
  watchers.push(followOnTimeline);
}
