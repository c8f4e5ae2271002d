// Places a graph's statements in rows, each below those that it reads.
//
// An edge joins only neighbouring rows: a value that is needed further down is carried there by a narrow `wire` item in
// each row between. So any rows can be drawn without the rest. A folded repeat is laid out as its first repetition.
"use strict";

const NODE = { width: 138, height: 46, gap: 12, pitch: 66 };
const INPUT_HEIGHT = 22;
const WIRE_WIDTH = 2;
const FRAME = { heading: 38, foot: 12, inset: 7 };
const NODES_IN_A_ROW = 3;
const WIRES_IN_A_ROW = 16;
const LONGEST_WIRE = 80; // In rows. A value from further up is named in the node that reads it.
const ROWS_LOOKED_BACK = 10;

// Gives each statement `makers`, the statements whose results it reads, and `inputs`, the graph's inputs that it reads.
function connect(graph) {
  const inputs = new Map(graph.rows.inputs.map((input) => [input.symbol, input]));
  const makers = new Map();
  for (const statement of graph.rows.statements) {
    const operands = [...new Set(statement.operands)];
    statement.makers = operands.map((symbol) => makers.get(symbol)).filter(Boolean);
    statement.inputs = operands.map((symbol) => !makers.has(symbol) && inputs.get(symbol)).filter(Boolean);
    // A statement with no result is there for what it writes into its first operand.
    for (const symbol of statement.results?.length > 0 ? statement.results : operands.slice(0, 1)) {
      makers.set(symbol, statement);
    }
  }
  return tokensOf(graph.rows.statements);
}

class Layout {
  // `unfolded` holds the keys of the repeats that are drawn in full.
  constructor(graph, unfolded) {
    this.statements = graph.rows.statements;
    this.tokens = graph.tokens ??= connect(graph);
    this.unfolded = unfolded;
    this.rows = [];
    this.frames = [];
    this.nodes = []; // Of statements, in their order.
    this.nodeOf = []; // By statement: the node that stands for it.
    this.inputNodes = new Map();
    this.floor = 0; // The first row that may still take a node.
    this.addRange(0, this.statements.length, []);
    for (const node of this.nodes) this.addEdges(node);
    this.position();
  }

  // Adds a row that takes no nodes, and keeps later ones below it.
  addDivider(height) {
    this.rows.push({ height, items: [], nodes: 0 });
    this.floor = this.rows.length;
    return this.rows.at(-1);
  }

  addRange(start, end, frames) {
    let index = start;
    for (const repeat of findRepeats(this.tokens, start, end)) {
      while (index < repeat.start) this.addStatement(index++, frames);
      this.addRepeat(repeat, frames);
      index += repeat.count * repeat.period;
    }
    while (index < end) this.addStatement(index++, frames);
  }

  addRepeat({ start, period, count }, outer) {
    const key = `${start} ${period}`;
    const frame = { start, period, count, key, outer, shown: 0, isFolded: !this.unfolded.has(key) };
    const frames = [...outer, frame];
    this.frames.push(frame);
    frame.head = this.addDivider(FRAME.heading);
    for (let round = 0; round < (frame.isFolded ? 1 : count); round++) {
      this.addRange(start + round * period, start + (round + 1) * period, frames);
    }
    for (let index = start + period; frame.isFolded && index < start + count * period; index++) {
      this.nodeOf[index] = this.nodeOf[index - period];
    }
    frame.foot = this.addDivider(FRAME.foot);
  }

  addNode(node, lowest) {
    node.row = Math.max(lowest, this.floor, this.rows.length - ROWS_LOOKED_BACK);
    while (this.rows[node.row]?.nodes >= NODES_IN_A_ROW) node.row++;
    const row = (this.rows[node.row] ??= { height: 0, items: [], nodes: 0 });
    row.height = Math.max(row.height, node.height + NODE.pitch - NODE.height);
    row.items.push(Object.assign(node, { width: NODE.width, above: [], wires: [] }));
    row.nodes++;
    return node;
  }

  // An input gets a node only where it starts a chain. The weights that join one later are named in its nodes.
  addStatement(index, frames) {
    const { makers, inputs } = this.statements[index];
    const parents = new Set(makers.map((maker) => this.nodeOf[maker.index]));
    const [input] = inputs;
    if (parents.size === 0 && input && !(this.rows.length - this.inputNodes.get(input)?.row < LONGEST_WIRE)) {
      const node = { index, frames, isInput: true, height: INPUT_HEIGHT };
      this.inputNodes.set(input, this.addNode(node, this.rows.length - 2));
    }
    for (const each of inputs) if (this.inputNodes.has(each)) parents.add(this.inputNodes.get(each));
    const lowest = [...parents].reduce((row, parent) => Math.max(row, parent.row + 1), 0);
    const node = { index, frames, parents, height: NODE.height };
    this.nodes.push(this.addNode(node, parents.size > 0 ? lowest : this.rows.length - 1));
    this.nodeOf[index] = node;
  }

  addEdges(node) {
    for (const parent of node.parents) {
      const between = node.row - parent.row - 1;
      const needed = between > LONGEST_WIRE ? null : this.rows.slice(parent.row + 1 + parent.wires.length, node.row);
      if (!needed?.every((row) => row.items.length - row.nodes < WIRES_IN_A_ROW)) {
        node.readsFromAfar = true;
        continue;
      }
      for (const row of needed) {
        const wire = { carries: parent, width: WIRE_WIDTH, above: [parent.wires.at(-1) ?? parent] };
        wire.row = wire.above[0].row + 1;
        parent.wires.push(wire);
        row.items.push(wire);
      }
      node.above.push(parent.wires[between - 1] ?? parent);
    }
  }

  position() {
    let y = NODE.gap;
    let [left, right] = [0, 0];
    for (const row of this.rows) {
      row.y = y;
      y += row.height;
      spread(row.items);
      for (const { x, width } of row.items) [left, right] = [Math.min(left, x - width / 2), Math.max(right, x + width / 2)];
    }
    const depth = this.frames.reduce((deepest, frame) => Math.max(deepest, frame.outer.length + 1), 0);
    const margin = NODE.gap + depth * FRAME.inset;
    Object.assign(this, { height: y, middle: (left + right) / 2, width: right - left + 2 * margin });
  }

  // The statement that a node shows at present, or that is at `index` in the repetitions that `frames` show.
  statementOf({ index, frames }) {
    return this.statements[frames.reduce((sum, { shown, period }) => sum + shown * period, index)];
  }

  // Turns each repeat around a statement to the repetition that holds it, and returns its node.
  turnTo(statement) {
    const node = this.nodeOf[statement.index];
    let index = statement.index;
    for (const frame of node.frames.filter(({ isFolded }) => isFolded)) {
      frame.shown = Math.floor((index - frame.start) / frame.period);
      index -= frame.shown * frame.period;
    }
    return node;
  }
}

// Sets each item's `x` as near to beneath what it reads as its neighbours allow, by pooling those that would collide.
// Nodes lean towards the middle, so that a long graph does not drift sideways.
function spread(items) {
  for (const item of items) {
    const beneath = item.above.reduce((sum, { x }) => sum + x, 0) / Math.max(item.above.length, 1);
    item.wish = item.carries ? beneath : beneath * 0.6;
    item.weight = item.carries ? 1 : 12;
  }
  items.sort((one, other) => one.wish - other.wish);
  const pools = [];
  let packed = 0;
  items.forEach((item, index) => {
    item.x = packed + item.width / 2;
    packed += item.width + (item.carries && items[index + 1]?.carries ? NODE.gap / 2 : NODE.gap);
    let pool = { first: index, weight: item.weight, pull: (item.wish - item.x) * item.weight };
    while (pools.length > 0 && pools.at(-1).pull / pools.at(-1).weight > pool.pull / pool.weight) {
      const before = pools.pop();
      pool = { first: before.first, weight: before.weight + pool.weight, pull: before.pull + pool.pull };
    }
    pools.push(pool);
  });
  pools.forEach((pool, index) => {
    for (const item of items.slice(pool.first, pools[index + 1]?.first)) item.x += pool.pull / pool.weight;
  });
}
