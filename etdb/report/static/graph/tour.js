"use strict";

// A bar over the graph that steps through several places: a finding's, or a partition's operators.
class GraphTour {
  #nodes = [];
  #place = 0;
  #title = "";
  #status = element("span", { role: "status" });

  constructor(view) {
    this.view = view;
    const button = (ariaLabel, text, onclick) => element("button", { ariaLabel, title: ariaLabel, onclick }, text);
    const finish = () => {
      view.highlight(undefined);
      view.viewport.focus({ preventScroll: true });
    };
    this.element = element(
      "div",
      { className: "graph-tour", hidden: true },
      this.#status,
      button("Previous place", "‹", () => this.#step(-1)),
      button("Next place", "›", () => this.#step(1)),
      button("Stop highlighting", "×", finish),
    );
  }

  start(nodes, title) {
    [this.#nodes, this.#title, this.#place] = [nodes, title, 0];
    this.element.hidden = false;
    this.#step(0);
  }

  #step(count) {
    const { length } = this.#nodes;
    this.#place = (this.#place + count + length) % length;
    this.#status.textContent = `${this.#title}: ${this.#place + 1} of ${length}`;
    this.view.goTo(this.#nodes[this.#place]);
  }
}
