// Draws the rows of a layout that are in view, and lets the reader move through it and unfold its repeats.
"use strict";

const SMALLEST_SCALE = 0.7;
const DRAWN_BEYOND_VIEW = 300;
const LABEL_LENGTH = 21;

const drawing = { element: byId("drawing"), graph: null, layout: null, node: null, scale: 1, top: 0, bottom: 0 };

const inputName = (input) => (input.source ?? input.symbol).replace(/\._(?:modules|parameters|buffers)\['(\w+)'\]/g, ".$1");

function drawNode(node, y) {
  const statement = drawing.layout.statementOf(node);
  const box = makeShape("rect", { width: node.width, height: node.height, rx: node.isInput ? 11 : 6 });
  const properties = { transform: `translate(${node.x - node.width / 2} ${y})`, onclick: () => selectRow(statement) };
  if (node.isInput) {
    const input = statement.inputs[0] ?? statement.makers[0] ?? { symbol: "" };
    const label = makeShape("text.small", { x: node.width / 2, y: 15 }, cutStart(inputName(input), LABEL_LENGTH));
    return makeShape("g.input", properties, makeShape("title", {}, `${inputName(input)}: ${input.type}`), box, label);
  }
  const inputs = statement.inputs.slice(statement.makers.length > 0 ? 0 : 1);
  const joining = inputs.find((input) => !drawing.layout.inputNodes.has(input));
  const aside = joining ? inputName(joining) : node.readsFromAfar && `↑ ${statement.makers.map(({ symbol }) => symbol).join(" ")}`;
  const top = aside ? 14 : 20;
  return makeShape(
    `g.node${lightOf(statement)}${node === drawing.node ? ".current" : ""}`,
    properties,
    makeShape("title", {}, `${statement.symbol ? `${statement.symbol} = ` : ""}${statement.text}\n${placeText(statement)}`),
    box,
    makeShape("text.name", { x: node.width / 2, y: top }, cutStart(statement.name, LABEL_LENGTH - 3)),
    makeShape("text.small", { x: node.width / 2, y: top + 13 }, cut(statement.type ?? "", LABEL_LENGTH)),
    aside && makeShape("text.small.aside", { x: node.width / 2, y: top + 25 }, cutStart(aside, LABEL_LENGTH)),
  );
}

// A wire runs straight for as long as the nodes of its row are tall, and bends in the gap below them.
function drawEdge(from, to) {
  const [upper, lower] = [from, to].map(({ row }) => drawing.layout.rows[row]);
  const bend = upper.y + Math.max(upper.height - (NODE.pitch - NODE.height), 0);
  const middle = (bend + lower.y) / 2;
  const start = from.carries ? upper.y : upper.y + from.height;
  const value = from.carries ?? from;
  const isLit = to.carries ? drawing.node?.parents.has(value) && to.row < drawing.node.row : to === drawing.node;
  const d = `M${from.x} ${start}V${bend}C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${lower.y}`;
  return makeShape(isLit || value === drawing.node ? "path.edge.lit" : "path.edge", { d });
}

// What the weights of the repetition in view have in common, such as `self.layers[3]`.
function layerName(frame) {
  const first = drawing.layout.statementOf({ index: frame.start, frames: [...frame.outer, frame] }).index;
  const next = first + (frame.shown + 1 < frame.count ? frame.period : -frame.period);
  for (let step = 0; step < frame.period; step++) {
    // Operands are compared from the last back, since only the first repetition may start from an input.
    const names = [first, next].map((index) => drawing.layout.statements[index + step].inputs.map(inputName).reverse());
    const at = names[0].findIndex((name, position) => names[1][position] && name !== names[1][position]);
    const [own, other] = names.map((list) => list[at]?.split("."));
    if (at >= 0) return own.slice(0, own.findIndex((part, position) => part !== other[position]) + 1).join(".");
  }
  return "";
}

function frameButton(x, y, width, label, title, onclick) {
  return makeShape(
    "g.control",
    { transform: `translate(${x} ${y})`, role: "button", "aria-label": title, onclick },
    makeShape("title", {}, title),
    makeShape("rect", { width, height: 20, rx: 5 }),
    makeShape("text", { x: width / 2, y: 14 }, label),
  );
}

// Returns the box, which goes behind the edges, and the heading, which goes before them.
function drawFrame(frame, left, right) {
  const inset = (frame.outer.length + 1) * FRAME.inset;
  const [x, y, end] = [left + inset, frame.head.y, right - inset];
  const box = makeShape("rect.frame", { x, y, width: end - x, height: frame.foot.y - y + 2, rx: 9 });
  const name = frame.isFolded && cutStart(layerName(frame), Math.max(Math.floor((end - x - 215) / 6.2), 8));
  const label = [makeShape("tspan.times", {}, `×${frame.count} `), name || counted(frame.period, "statement")];
  const heading = makeShape(
    "g.repeat",
    {},
    makeShape("text.label", { x: x + 9, y: y + 20 }, label),
    frame.isFolded && [
      frameButton(end - 166, y + 6, 20, "‹", "Previous repetition", () => turnFrame(frame, -1)),
      makeShape("text.small.round", { x: end - 117, y: y + 20 }, `${frame.shown + 1}/${frame.count}`),
      frameButton(end - 88, y + 6, 20, "›", "Next repetition", () => turnFrame(frame, 1)),
    ],
    frameButton(end - 62, y + 6, 56, ...(frame.isFolded ? ["unfold", "Unfold"] : ["fold", "Fold"]), () => toggleFrame(frame)),
  );
  return [box, heading];
}

function viewOfDrawing() {
  const { scrollTop, clientHeight } = drawing.element;
  return [scrollTop / drawing.scale, (scrollTop + clientHeight) / drawing.scale];
}

function renderDrawing() {
  const { element, layout } = drawing;
  if (element.hidden || !layout) return;
  if (layout.rows.length === 0) {
    fill(element, make("p.empty", {}, whyNoRows(drawing.graph, "statements")));
    return;
  }
  drawing.scale = clamp(element.clientWidth / layout.width, SMALLEST_SCALE, 1);
  const width = Math.max(layout.width, Math.min(element.clientWidth / drawing.scale, 640));
  const left = layout.middle - width / 2;
  const [top, bottom] = viewOfDrawing();
  Object.assign(drawing, { top: top - DRAWN_BEYOND_VIEW, bottom: bottom + DRAWN_BEYOND_VIEW });
  const items = layout.rows.filter(({ y }) => drawing.top <= y && y <= drawing.bottom).flatMap((row) => row.items);
  const frames = layout.frames
    .filter(({ head, foot }) => drawing.top <= foot.y && head.y <= drawing.bottom)
    .map((frame) => drawFrame(frame, left, left + width));
  const size = { width: Math.floor(width * drawing.scale), height: layout.height * drawing.scale };
  fill(
    element,
    makeShape(
      "svg",
      { ...size, viewBox: `${left} 0 ${width} ${layout.height}`, "--hue": drawing.graph.hue },
      frames.map(([box]) => box),
      items.map((item) => item.above.map((from) => drawEdge(from, item))),
      frames.map(([, heading]) => heading),
      items.map((item) => !item.carries && drawNode(item, layout.rows[item.row].y)),
    ),
  );
}

function revealHeight(y) {
  const [top, bottom] = viewOfDrawing();
  if (y < top || y + NODE.pitch > bottom) drawing.element.scrollTop = (y - (bottom - top) / 3) * drawing.scale;
  renderDrawing();
}

// Shows `graph`, with `statement` in view if one is given.
function showDrawing(graph, statement) {
  if (graph !== drawing.graph) drawing.element.scrollTo(0, 0);
  drawing.graph = graph;
  drawing.layout = graph.layout ??= new Layout(graph, (graph.unfolded ??= new Set()));
  drawing.node = statement ? drawing.layout.turnTo(statement) : null;
  renderDrawing();
  if (drawing.node) revealHeight(drawing.layout.rows[drawing.node.row].y);
}

function turnFrame(frame, distance) {
  frame.shown = (frame.shown + distance + frame.count) % frame.count;
  const { scrollTop } = drawing.element;
  if (drawing.node?.frames.includes(frame)) selectRow(drawing.layout.statementOf(drawing.node));
  drawing.element.scrollTop = scrollTop;
  renderDrawing();
}

function toggleFrame(frame) {
  const { graph, layout, node } = drawing;
  if (!graph.unfolded.delete(frame.key)) graph.unfolded.add(frame.key);
  graph.layout = null;
  showDrawing(graph, node && layout.statementOf(node));
  revealHeight(drawing.layout.frames.find(({ key }) => key === frame.key).head.y);
}

function pressInDrawing(event) {
  const { layout, node } = drawing;
  if (!layout?.nodes.length || event.ctrlKey || event.metaKey || event.altKey) return;
  const distance = distanceOf(event, 10);
  const folded = node?.frames.findLast(({ isFolded }) => isFolded);
  if (distance !== undefined) {
    const index = clamp(layout.nodes.indexOf(node) + distance, 0, layout.nodes.length - 1);
    selectRow(layout.statementOf(layout.nodes[index]));
  } else if (folded && (event.key === "ArrowLeft" || event.key === "ArrowRight")) {
    turnFrame(folded, event.key === "ArrowLeft" ? -1 : 1);
  } else if (node?.frames.length > 0 && event.key === "Enter") {
    toggleFrame(node.frames.at(-1));
    revealHeight(drawing.layout.rows[drawing.node.row].y);
  } else {
    return;
  }
  event.preventDefault();
}

function setUpDrawing() {
  drawing.element.addEventListener("keydown", pressInDrawing);
  drawing.element.addEventListener("scroll", () => {
    const [top, bottom] = viewOfDrawing();
    if (top < drawing.top + NODE.pitch || bottom > drawing.bottom - NODE.pitch) renderDrawing();
  });
  new ResizeObserver(renderDrawing).observe(drawing.element);
}
