"use strict";

// Chooses what is open at first: the weightiest group, again and again, while the graph would stay
// readable. A graph of very few boxes is opened further even if it then overflows the view.
function openFirstView(graph, folding, camera) {
  const [FEWEST_BOXES, MOST_BOXES, MOST_TRIES] = [8, 45, 12];
  const isTimed = graph.root.children.some((node) => node.total?.[0]?.value);
  const weight = (node) => (isTimed ? (node.total?.[0]?.value ?? 0) : 0) + (node.operators ?? 0) * 1e-9;
  const tried = new Set();
  let shown = new GraphArrangement(graph, folding);
  while (tried.size < MOST_TRIES) {
    const closed = [...shown.boxes.values()].filter(({ isOpen }) => !isOpen).map(({ node }) => node);
    const [heaviest] = closed.filter((node) => node.operators > 1 && !tried.has(node)).sort((one, other) => weight(other) - weight(one));
    if (!heaviest) return;
    tried.add(heaviest);
    folding.open(heaviest);
    const opened = new GraphArrangement(graph, folding);
    const { across, down } = camera.fitting(opened);
    const working = closed.filter(({ kind }) => kind !== "input" && kind !== "output");
    const isSparse = working.length < FEWEST_BOXES && heaviest.operators * 2 > graph.root.operators;
    const fits = Math.min(across, down) >= GraphCamera.READABLE && opened.boxes.size <= MOST_BOXES;
    if (isSparse || fits) shown = opened;
    else folding.close(heaviest);
  }
}

// Time is the first colour, unless most operators have none of their own.
function firstGraphMeasure(graph) {
  const operators = graph.nodes.filter((node) => node.kind === "operator");
  const timed = operators.filter((node) => node.total?.[0]?.value !== undefined);
  return timed.length * 3 > operators.length ? "time" : "backend";
}
