"use strict";

// Carries an edge of a layout over to the stretched one. It keeps its side of every box, because it
// is pinned where it enters and leaves each row. Values that meet an open box apart get a route each.
function routeEdge([from, to, curve], values, boxes, rows, across) {
  const [source, target] = [boxes[from], boxes[to]];
  const firstGap = source ? source.row.index + 1 : 0;
  const passed = rows.slice(firstGap, target ? target.row.index : rows.length);
  const pinAt = (y) => across(curveXAt(curve, y));
  const pins = passed.flatMap(({ top, bottom, hasOpenBox }) =>
    (hasOpenBox ? [(top + bottom) / 2, (top + bottom) / 2] : [top, bottom]).map(pinAt),
  );
  const endAt = (box, x, crossing) => {
    if (!box) return across(x);
    if (crossing !== undefined) return box.x + crossing;
    const limit = box.width / 2 - 12;
    return box.x + box.width / 2 + Math.max(-limit, Math.min((x - box.closed.middle) * 1.25, limit));
  };
  const routes = new Map();
  for (const value of values) {
    const inlet = target?.inner?.inlets.get(value);
    const outlet = source?.inner?.outlets.get(value);
    const key = `${outlet} ${inlet}`;
    if (!routes.has(key)) {
      const xs = [endAt(source, curve[0], outlet), ...straightened(pins), endAt(target, curve.at(-2), inlet)];
      const hasArrow = Boolean(target) && inlet === undefined;
      // An end on a closed box slides along it, where a short slide makes the edge straight.
      const canSlide = (box, from, to) => Math.abs(from - to) < 28 && to > box.x + 12 && to < box.x + box.width - 12;
      if (hasArrow && canSlide(target, xs.at(-1), xs.at(-2))) xs[xs.length - 1] = xs.at(-2);
      else if (source && outlet === undefined && canSlide(source, xs[0], xs[1])) xs[0] = xs[1];
      // A value that crosses two borders in a row goes straight through them.
      if (!source && inlet !== undefined && boxes.length === 1) xs[0] = xs[1];
      if (!target && outlet !== undefined && !pins.length) xs[1] = xs[0];
      routes.set(key, { source, target, firstGap, hasArrow, xs, values: [] });
    }
    routes.get(key).values.push(value);
  }
  return [...routes.values()];
}

// Drops sideways moves that are too small to be meant.
function straightened(xs) {
  let lane = xs[0];
  return xs.map((x) => (lane = Math.abs(x - lane) < 7 ? lane : x));
}

// The x at which a downward Bézier path, as a flat list of coordinates, reaches y.
function curveXAt(curve, y) {
  let start = 0;
  while (start + 8 < curve.length && curve[start + 7] < y) start += 6;
  const at = (t, axis) => {
    const weights = [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t ** 3];
    return weights.reduce((sum, weight, i) => sum + weight * curve[start + 2 * i + axis], 0);
  };
  let t = 0.5;
  for (let step = 0.25; step > 0.0005; step /= 2) t += at(t, 1) < y ? step : -step;
  return at(t, 0);
}

// Gives a route its heights, once the rows have theirs.
function finishEdge({ source, target, firstGap, hasArrow, xs, values }, rows, height) {
  const title = Math.min(GraphArrangement.TITLE, rows[0].y);
  const points = xs.map((x, i) => {
    const gap = firstGap + Math.floor(i / 2);
    if (i % 2) return [x, rows[gap]?.y ?? height];
    return [x, gap ? rows[gap - 1].y + rows[gap - 1].height : title];
  });
  const [start, end] = [source ? source.y + source.height : 0, target ? target.y : height];
  if (start < points[0][1]) points.unshift([xs[0], start]);
  if (end > points.at(-1)[1]) points.push([xs.at(-1), end]);
  return { from: source?.node, to: target?.node, values, points, hasArrow };
}

// Joins the one instance that a folded block shows to the block's border. A value that comes from
// another instance, or goes only to one, is marked as elided.
function instanceEdges(repeat, { node, inner, x, y, height }, bottom) {
  const isSibling = (other) => other && (other.parent === repeat || isSibling(other.parent));
  const edge = (value, crossing, ys, rest) => ({ values: [value], points: ys.map((end) => [x + crossing, end]), ...rest });
  return [
    ...[...(inner?.inlets ?? [])].map(([value, crossing]) =>
      edge(value, crossing, [0, y], { to: node, isElided: isSibling(value.node) }),
    ),
    ...[...(inner?.outlets ?? [])].map(([value, crossing]) =>
      edge(value, crossing, [y + height, bottom], { from: node, isElided: value.readers.every(isSibling) }),
    ),
  ];
}

// An SVG path through downward points, vertical at its ends, that never overshoots sideways.
function smoothPath(points) {
  const chord = (i) => (points[i + 1][0] - points[i][0]) / (points[i + 1][1] - points[i][1] || 1);
  const slopes = points.map((_, i) => {
    if (i === 0 || i === points.length - 1) return 0;
    const [before, after] = [chord(i - 1), chord(i)];
    return before * after > 0 ? Math.sign(before) * Math.min(Math.abs(before), Math.abs(after)) : 0;
  });
  const curves = points.slice(1).map(([x, y], i) => {
    const [lastX, lastY] = points[i];
    const reach = (y - lastY) / 2;
    const controls = [lastX + slopes[i] * reach, lastY + reach, x - slopes[i + 1] * reach, y - reach];
    return `C${[...controls, x, y].map((number) => number.toFixed(1))}`;
  });
  return `M${points[0]}${curves.join("")}`;
}
