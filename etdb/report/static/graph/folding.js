"use strict";

// Which groups are open, and which instance each repeated block shows.
class GraphFolding {
  #opened = new Set();
  #unfolded = new Set();
  #chosen = new Map();

  constructor(graph) {
    this.graph = graph;
  }

  isOpen(node) {
    return node === this.graph.root || this.#opened.has(node);
  }

  isFolded(node) {
    return node.kind === "repeat" && !this.#unfolded.has(node);
  }

  instance(repeat) {
    return this.#chosen.get(repeat) ?? repeat.children[0];
  }

  shownChildren(node) {
    return this.isFolded(node) ? [this.instance(node)] : node.children;
  }

  // Opens a group, and goes on inward for as long as that would show one closed group.
  open(node) {
    this.#opened.add(node);
    const [first, second] = this.shownChildren(node);
    if (first?.isGroup && !second) this.open(first);
  }

  close(node) {
    this.#opened.delete(node);
  }

  openAll(node) {
    for (const inner of this.graph.inside(node)) if (inner.isGroup) this.#opened.add(inner);
  }

  closeAll() {
    this.#opened.clear();
    this.#unfolded.clear();
  }

  // Shows all of a repeated block's instances, closed, or only the chosen one.
  setFolded(repeat, isFolded) {
    if (isFolded) {
      this.#unfolded.delete(repeat);
    } else {
      this.#unfolded.add(repeat);
      for (const instance of repeat.children) this.close(instance);
    }
    this.open(repeat);
  }

  // Shows another instance, with the same groups open in it.
  choose(repeat, instance) {
    const before = this.instance(repeat);
    for (const node of this.graph.inside(before)) {
      const twin = this.counterpart(node, before, instance);
      if (twin && this.#opened.has(node)) this.#opened.add(twin);
      else this.#opened.delete(twin);
    }
    this.#chosen.set(repeat, instance);
  }

  // The node that stands in `other` where `node` stands in `instance`, if there is one.
  counterpart(node, instance, other) {
    if (node === instance) return other;
    const namesakes = (group) => group?.children.filter(({ label }) => label === node.label) ?? [];
    const parent = this.counterpart(node.parent, instance, other);
    return namesakes(parent)[namesakes(node.parent).indexOf(node)];
  }

  reveal(node) {
    const path = [...this.graph.ancestors(node), node];
    path.slice(0, -1).forEach((group, depth) => {
      if (this.isFolded(group)) this.choose(group, path[depth + 1]);
      this.#opened.add(group);
    });
  }
}
