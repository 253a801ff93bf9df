// Placing columns of units: order each to cross few edges, then line it up with its neighbours.

const [TIGHT, LOOSE] = [8, 20]; // gaps between units
const LANE = 1; // the height of an edge on its way through a column
const SWEEPS = 4;

let gap = TIGHT;

// Takes units with a `height`. Gives each its middle `y`, and each edge the points `via` which it
// passes other columns. Returns the height of the whole, which is within `room` if it can be.
export function layOut(units, edges, room) {
  const columns = units.map((column) => [...column]);
  for (const unit of units.flat()) Object.assign(unit, { left: [], right: [], lanes: [] });
  for (const edge of edges) route(edge, columns);
  gap = LOOSE;
  while (gap > TIGHT && columns.some((column) => heightOf(column) > room)) gap -= 2;
  for (const column of columns) stack(column, () => 0);

  const inner = columns.slice(1);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    if (sweep) for (const column of columns.toReversed()) reorder(column, "right");
    for (const column of inner) reorder(column, "left");
  }
  // No column may stick out beyond the tallest, or the graph would drift down the page.
  const height = Math.max(0, ...columns.map(heightOf));
  const wish = (unit) => {
    const neighbours = [...unit.left, ...unit.right];
    // Groups that lead to each other make one straight row along the bottom.
    return unit.size && neighbours.some(({ size }) => size) ? height : middle(neighbours, unit);
  };
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of sweep % 2 ? columns : columns.toReversed()) stack(column, wish, height);
  }
  for (const unit of columns.flat()) unit.y = Math.round(unit.y + height / 2);
  return height;
}

// The edges that leave one unit share one lane through each column.
function route(edge, columns) {
  const { from, to } = edge;
  let last = from;
  edge.via = [];
  for (let column = from.column + 1; column < to.column; column++) {
    if (!from.lanes[column]) {
      from.lanes[column] = { column, height: LANE, left: [], right: [] };
      columns[column].push(from.lanes[column]);
      join(last, from.lanes[column]);
    }
    edge.via.push((last = from.lanes[column]));
  }
  join(last, to);
}

function join(left, right) {
  left.right.push(right);
  right.left.push(left);
}

const heightOf = (column) => column.reduce((sum, unit) => sum + unit.height + gap, -gap);

function middle(neighbours, unit) {
  if (!neighbours.length) return unit.y;
  return neighbours.reduce((sum, neighbour) => sum + neighbour.y, 0) / neighbours.length;
}

function reorder(column, side) {
  // A group stands for "the rest", so it goes last.
  for (const unit of column) unit.pull = unit.size ? Infinity : middle(unit[side], unit);
  column.sort((a, b) => a.pull - b.pull);
  stack(column, () => 0);
}

// Put each unit as near to where it wants to be as the order allows. Units that would overlap
// move as one block, to the mean of their wishes.
function stack(column, wish, room = Infinity) {
  const blocks = [];
  let above = 0;
  for (const unit of column) {
    unit.offset = above + unit.height / 2;
    above += unit.height + gap;
    let block = { shift: wish(unit) - unit.offset, units: [unit] };
    while (blocks.length && blocks.at(-1).shift >= block.shift) {
      const upper = blocks.pop();
      const units = [...upper.units, ...block.units];
      const sum = upper.shift * upper.units.length + block.shift * block.units.length;
      block = { shift: sum / units.length, units };
    }
    blocks.push(block);
  }
  for (const { shift, units } of blocks) {
    const inside = Math.max(-room / 2, Math.min(shift, room / 2 - (above - gap)));
    for (const unit of units) unit.y = inside + unit.offset;
  }
}
