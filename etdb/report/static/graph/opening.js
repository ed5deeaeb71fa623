"use strict";

// Chooses what is open at first. A group that holds most of the model is always opened, and the
// innermost such is returned. Then the weightiest groups are, while the whole graph stays readable.
function openFirstView(graph, folding, camera) {
  const [MOST_BOXES, MOST_TRIES] = [45, 8];
  const holdsMost = (node) => node.operators > 1 && node.operators * 2 > graph.root.operators;
  let core = graph.root;
  for (let next; (next = folding.shownChildren(core).find(holdsMost)); core = next) folding.open(next);

  const time = (node) => node.total?.[0]?.value ?? 0;
  const byWeight = (one, other) => time(other) - time(one) || other.operators - one.operators;
  const tried = new Set();
  let shown = new GraphArrangement(graph, folding);
  while (tried.size < MOST_TRIES) {
    const isCandidate = (node) => node.operators > 1 && !node.role && !folding.isOpen(node) && !tried.has(node);
    const [heaviest] = [...shown.boxes.keys()].filter(isCandidate).sort(byWeight);
    if (!heaviest) break;
    tried.add(heaviest);
    folding.open(heaviest);
    const opened = new GraphArrangement(graph, folding);
    const { across, down } = camera.fitting(opened);
    if (Math.min(across, down) >= GraphCamera.READABLE && opened.boxes.size <= MOST_BOXES) shown = opened;
    else folding.close(heaviest);
  }
  return core;
}

// Time is the first colour, unless few operators have one of their own.
function firstGraphMeasure(graph) {
  const operators = graph.nodes.filter((node) => node.kind === "operator");
  const timed = operators.filter((node) => node.total?.[0]?.value !== undefined);
  return timed.length * 5 > operators.length ? "time" : "backend";
}
