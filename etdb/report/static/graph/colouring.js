"use strict";

// What colour each closed box has, and the legend that says so. Colours are mixed with the page's
// background in CSS, so they follow the theme.
class GraphColouring {
  static MEASURES = { time: "Time", backend: "Backend", bytes: "Bytes", precision: "Precision", error: "Error" };
  static #TINTS = { time: "#e5484d", bytes: "#8e5bd9", error: "#d6409f" };
  static #SPARE = ["#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#d55e00", "#f0e442"];
  static #GREY = "#8b929a";

  measure = "backend";
  timing = 0;
  #largest;

  constructor(graph) {
    this.graph = graph;
    const spare = GraphColouring.#SPARE;
    const others = Object.keys(graph.root.precisions ?? {}).filter((name) => name !== "float32");
    this.colours = {
      backend: new Map(Object.entries(graph.backends)),
      precision: new Map([["float32", "#0072b2"], ...others.map((name, i) => [name, spare[i % spare.length]])]),
    };
  }

  get #isScale() {
    return this.measure in GraphColouring.#TINTS;
  }

  get #category() {
    return this.measure === "precision" ? "precision" : "backend";
  }

  amount(node) {
    return { time: node.total?.[this.timing], bytes: node.bytes, error: node.error }[this.measure];
  }

  // Stretches the scale over these nodes, so that the inside of a small module has contrast too.
  scaleTo(nodes) {
    const known = nodes.map((node) => this.amount(node)).filter((amount) => amount?.value < Number.MAX_VALUE);
    this.#largest = known.reduce((most, amount) => (amount.value > most.value ? amount : most), known[0]);
  }

  // A node's operators by backend or precision, the commonest first.
  shares(node, category = this.#category) {
    const counts = Object.entries(node[`${category}s`] ?? {}).sort(([, one], [, other]) => other - one);
    const colour = (name) => (name !== "unknown" && this.colours[category].get(name)) || GraphColouring.#GREY;
    return counts.map(([name, count]) => ({ name, count, colour: colour(name) }));
  }

  // Returns {tint, strength} with a strength in percent, {isUnknown}, or {} if the measure does not apply.
  paint(node) {
    if (!this.#isScale) {
      const [commonest] = this.shares(node);
      if (!commonest) return {};
      return commonest.name === "unknown" ? { isUnknown: true } : { tint: commonest.colour, strength: 20 };
    }
    const amount = this.amount(node);
    if (!amount) return {};
    if (amount.value === undefined) return { isUnknown: true };
    // An error that is NaN or infinite has the largest value there is, beyond the scale's end.
    const part = amount.value > 0 ? Math.sqrt(amount.value / (this.#largest?.value ?? 0)) : 0;
    return { tint: GraphColouring.#TINTS[this.measure], strength: Math.round(5 + 55 * Math.min(part, 1)) };
  }

  // What a box says of the measure, so that colour is never the only sign.
  caption(node) {
    if (this.measure === "precision") {
      const [commonest, ...others] = this.shares(node);
      return commonest ? commonest.name + (others.length ? ` +${others.length}` : "") : "";
    }
    const amount = this.amount(node);
    return amount ? amount.text.replace(/ bytes$/, " B") : "";
  }

  legend() {
    const { title, missing } = this.graph.measures[this.measure] ?? {};
    const entry = (className, text, tint = "", mark = "") => {
      const sign = element("i", { className, ariaHidden: "true" }, mark);
      sign.style.setProperty("--tint", tint);
      return element("span", {}, sign, text);
    };
    const categories = this.shares(this.graph.root)
      .filter(({ name }) => name !== "unknown")
      .map(({ name, colour }) => entry(this.#isScale ? "strip" : "swatch", name, colour));
    const entries = [element("strong", {}, title ?? GraphColouring.MEASURES[this.measure])];
    if (missing) entries.push(element("span", { className: "lacking" }, missing));
    if (!this.#isScale) entries.push(...categories);
    else if (this.#largest) {
      const ramp = entry("ramp", this.#largest.text, GraphColouring.#TINTS[this.measure]);
      ramp.prepend("0");
      entries.push(ramp);
    }
    if (!missing) entries.push(entry("swatch unknown", this.measure === "time" ? "unknown or shared" : "unknown"));
    const marks = this.#isScale ? categories : [];
    if (this.graph.partitions.length) marks.push(entry("pill", "partition", "", "#"));
    if (this.graph.root.fallbacks) marks.push(entry("pill fallback", "fallback", "", "▲"));
    if (Object.keys(this.graph.findings).length) marks.push(entry("pill flagged", "finding", "", "!"));
    return [element("div", {}, ...entries), element("div", {}, ...marks)];
  }
}
