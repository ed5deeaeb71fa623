"use strict";

// The graph's keys, which are those of a tree. Returns whether the key had a meaning.
function pressGraphKey(view, { key, shiftKey, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey || altKey) return false;
  const { camera, folding, selected } = view;
  const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  if (direction && shiftKey) {
    camera.pan(...direction.map((sign) => sign * 80));
    return true;
  }

  const order = [...view.arrangement.boxes.keys()];
  const go = (node) => node?.parent && view.select(node, { follow: true });
  const step = (count) => go(selected ? order[order.indexOf(selected) + count] : order[0]);
  const isOpen = selected?.isGroup && folding.isOpen(selected);
  const toggle = () => selected?.isGroup && view.toggle(selected);
  const actions = {
    ArrowDown: () => step(1),
    ArrowUp: () => step(-1),
    ArrowRight: () => (isOpen || !selected ? step(1) : toggle()),
    ArrowLeft: () => (isOpen ? toggle() : go(selected?.parent)),
    Home: () => go(order[0]),
    End: () => go(order.at(-1)),
    Enter: toggle,
    " ": toggle,
    "*": () => view.openAll(selected),
    "[": () => view.stepInstance(selected, -1),
    "]": () => view.stepInstance(selected, 1),
    "+": () => camera.zoom(1.25),
    "=": () => camera.zoom(1.25),
    "-": () => camera.zoom(0.8),
    0: () => camera.fit(),
    "/": () => view.search.input.focus(),
    ...(selected && { Escape: () => view.select(undefined) }),
  };
  actions[key]?.();
  return key in actions;
}
