"use strict";

// One method's graph, from the JSON that etdb/report/graph/encoding.py describes.
class MethodGraph {
  static async unpack(packed) {
    const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
    const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new MethodGraph(await new Response(text).json());
  }

  constructor(json) {
    const lists = { values: [], layouts: [], partitions: [], timings: [], notes: [], warnings: [] };
    Object.assign(this, lists, { measures: {}, backends: {}, findings: {} }, json);
    this.root = this.nodes[0];
    this.values = this.values.map(({ node, type }) => ({ node: this.nodes[node], type, readers: [] }));
    this.nodes.forEach((node, id) => this.#link(node, id));
  }

  // Replaces ids by what they stand for, and fills in the keys that the JSON leaves out.
  #link(node, id) {
    const values = (ids = []) => ids.map((value) => this.values[value]);
    node.id = id;
    node.label ??= "";
    node.name ??= node.label;
    node.parent = this.nodes[node.parent];
    node.depth = node.parent ? node.parent.depth + 1 : 0;
    node.isGroup = node.children !== undefined;
    node.children = (node.children ?? []).map((child) => this.nodes[child]);
    node.inputs = values(node.inputs);
    node.outputs = values(node.outputs);
    node.wires = (node.wires ?? []).map(values);
    node.layout = this.layouts[node.layout];
    node.partitions ??= [];
    node.findings ??= [];
    for (const value of node.inputs) value.readers.push(node);
  }

  // The groups around a node, outermost first.
  ancestors(node) {
    const found = [];
    for (let group = node.parent; group; group = group.parent) found.unshift(group);
    return found;
  }

  withAncestors(nodes) {
    const found = new Set();
    for (let node of nodes) {
      for (; node && !found.has(node); node = node.parent) found.add(node);
    }
    return found;
  }

  contains(group, node) {
    while (node && node.depth > group.depth) node = node.parent;
    return node === group;
  }

  // A node and all that are in it.
  inside(node) {
    const found = [node];
    for (const next of found) found.push(...next.children);
    return found;
  }

  // The values that enter a node, and those that leave it.
  boundary(node) {
    if (!node.isGroup) return { inputs: node.inputs, outputs: node.outputs };
    const members = new Set(this.inside(node));
    const isOutside = (other) => !members.has(other);
    const all = (key) => [...new Set([...members].flatMap((member) => member[key]))];
    return {
      inputs: all("inputs").filter((value) => isOutside(value.node)),
      outputs: all("outputs").filter((value) => value.readers.some(isOutside)),
    };
  }

  // The nodes of this name, in which `*` stands for any instance's number.
  named(name) {
    const exact = this.nodes.filter((node) => node.name === name);
    if (exact.length) return exact;
    const pieces = name.split("*").map((piece) => piece.replace(/[^\w]/g, "\\$&"));
    const pattern = new RegExp(`^${pieces.join("\\d+")}$`);
    return this.nodes.filter((node) => pattern.test(node.name));
  }

  // The nodes that hold every word of a query, the best matches first.
  search(query) {
    const whole = query.trim().toLowerCase();
    if (!whole) return [];
    const words = whole.split(/\s+/);
    this.searchTexts ??= this.nodes.map((node) => {
      const fallback = node.fallbacks && !node.isGroup ? "fallback" : "";
      return [node.name, node.label, node.op, node.module, node.source, fallback].join(" ").toLowerCase();
    });
    const rank = (node) => {
      if (node.name.toLowerCase() === whole) return 0;
      if (node.name.toLowerCase().endsWith(whole) || node.label.toLowerCase() === whole) return 1;
      return node.isGroup ? 2 : 3;
    };
    return this.nodes
      .filter(({ id }) => id > 0 && words.every((word) => this.searchTexts[id].includes(word)))
      .map((node) => [rank(node), node])
      .sort(([one], [other]) => one - other)
      .map(([, node]) => node);
  }
}

function countOf(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
