"use strict";

// Where every shown box and edge is. The report holds each group's layout with its children closed;
// an open child is given room by pushing the rest of that layout apart.
class GraphArrangement {
  static TITLE = 30; // The height of an open group's title bar.
  static PADDING = 14;
  static ROW_GAP = 24;

  // By node, in reading order: {node, isOpen, x, y, width, height}.
  boxes = new Map();
  // {group, from, to, values, points, hasArrow, top, bottom}. An end at the group's border has no node.
  edges = [];

  constructor(graph, folding) {
    this.folding = folding;
    const whole = this.#group(graph.root);
    this.width = whole.width;
    this.height = whole.height;
    this.#place(whole, 0, 0);
  }

  #place(group, left, top) {
    for (const edge of group.edges) {
      const points = edge.points.map(([x, y]) => [x + left, y + top]);
      this.edges.push({ ...edge, group: group.node, points, top: points[0][1], bottom: points.at(-1)[1] });
    }
    for (const box of [...group.boxes].sort((one, other) => one.y - other.y || one.x - other.x)) {
      const { node, inner, width, height } = box;
      const [x, y] = [box.x + left, box.y + top];
      this.boxes.set(node, { node, isOpen: Boolean(inner), x, y, width, height });
      if (inner) this.#place(inner, x, y);
    }
  }

  // Arranges an open group, from its own top left corner. `inlets` and `outlets` give the x at which
  // each value crosses its border.
  #group(node) {
    const { TITLE, PADDING } = GraphArrangement;
    const layout = this.#layout(node);
    // Widening leaves room in each box for an amount. A narrow layout can afford more of it.
    const widening = Math.max(1.25, Math.min(560 / layout.width, 1.7));
    const boxes = this.folding.shownChildren(node).map((child, i) => this.#box(child, layout.boxes[i], widening));
    const stretch = stretchAround(boxes);
    const contentWidth = stretch(layout.width * widening);
    const titleWidth = node.parent ? Math.min(node.label.length, 36) * 7.5 + (node.kind === "repeat" ? 250 : 130) : 0;
    const width = Math.max(contentWidth + 2 * PADDING, titleWidth);
    const across = (x) => stretch(x * widening) + (width - contentWidth) / 2;
    for (const box of boxes) box.x = across(box.closed.middle) - box.width / 2;

    const rows = this.#rows(boxes);
    const routes = layout.edges.flatMap((edge, i) => routeEdge(edge, node.wires[i] ?? [], boxes, rows, across));
    const height = this.#spaceRows(rows, routes, node.parent ? TITLE : 0);
    for (const box of boxes) box.y = box.row.y + (box.row.height - box.height) / 2;

    const edges = routes.map((route) => finishEdge(route, rows, height));
    if (this.folding.isFolded(node)) edges.push(...instanceEdges(node, boxes[0], height));
    const crossings = (end, point) => {
      const atBorder = edges.filter((edge) => !edge[end]);
      return new Map(atBorder.flatMap(({ values, points }) => values.map((value) => [value, points.at(point)[0]])));
    };
    return { node, width, height, boxes, edges, inlets: crossings("from", 0), outlets: crossings("to", -1) };
  }

  // A folded block, or a group that could not be laid out, is a column with no edges.
  #layout(node) {
    if (node.layout && !this.folding.isFolded(node)) return { edges: [], ...node.layout };
    const boxes = this.folding.shownChildren(node).map((_, i) => [0, i * 60, 160, 44]);
    return { width: 160, boxes, edges: [] };
  }

  #box(node, [x, y, width, height], widening) {
    const inner = node.isGroup && this.folding.isOpen(node) ? this.#group(node) : undefined;
    const closed = { width: width * widening, middle: x + width / 2, top: y, bottom: y + height };
    return {
      node,
      inner,
      closed,
      centre: closed.middle * widening,
      width: inner?.width ?? Math.min(closed.width, Math.max(width * 1.25, 190)),
      height: inner?.height ?? height,
    };
  }

  // Gathers boxes into the layout's ranks. `top` and `bottom` are in the layout's coordinates.
  #rows(boxes) {
    const rows = [];
    for (const box of [...boxes].sort((one, other) => one.closed.top - other.closed.top)) {
      const { top, bottom } = box.closed;
      if (!rows.length || top >= rows.at(-1).bottom) rows.push({ index: rows.length, top, bottom, height: 0 });
      box.row = rows.at(-1);
      box.row.height = Math.max(box.row.height, box.height);
      box.row.hasOpenBox ||= Boolean(box.inner);
    }
    return rows;
  }

  // Sets each row's y, with a wider gap where edges travel far sideways, and returns the height.
  #spaceRows(rows, routes, top) {
    const travel = new Array(rows.length + 1).fill(0);
    for (const { xs, firstGap } of routes) {
      for (let i = 0; i < xs.length; i += 2) {
        const gap = firstGap + i / 2;
        travel[gap] = Math.max(travel[gap], Math.abs(xs[i + 1] - xs[i]));
      }
    }
    const gaps = travel.map((distance) => GraphArrangement.ROW_GAP + Math.min(48, distance / 10));
    let y = top - 4;
    for (const row of rows) {
      row.y = y + gaps[row.index];
      y = row.y + row.height;
    }
    return y + gaps.at(-1) - 8;
  }
}

// Returns a rising function of x that inserts, at each open box's sides, the room that it lacks.
function stretchAround(boxes) {
  const steps = [];
  const stretch = (x) => steps.reduce((sum, step) => sum + (x >= step.x ? step.room : 0), x);
  const open = boxes.filter((box) => box.inner).sort((one, other) => one.closed.width - other.closed.width);
  for (const { centre, width, closed } of open) {
    for (const side of [-1, 1]) {
      const border = centre + (side * closed.width) / 2;
      const room = width / 2 - Math.abs(stretch(border) - stretch(centre));
      if (room > 0.5) steps.push({ x: border - side * 2, room });
    }
  }
  return stretch;
}
