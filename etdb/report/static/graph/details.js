"use strict";

// The panel beside the graph: all that is known of the selected node, or else of the method.
class GraphDetails {
  static #MOST_LISTED = 6;

  element = element("aside", { className: "graph-details", ariaLabel: "Details of the selection", tabIndex: -1 });

  constructor(view) {
    this.view = view;
  }

  show(node) {
    const focused = this.element.contains(document.activeElement) && document.activeElement;
    const isMethod = !node.parent;
    const parts = [
      ...this.#heading(node),
      this.#controls(node),
      this.#facts(node),
      this.#fallback(node),
      this.#source(node),
      this.#findings(node),
      this.#slowest(node),
      ...(isMethod ? [] : this.#neighbours(node)),
      this.#list("Weights", node.weights, ({ name, type }) => [name, this.#small(type)]),
      this.#list("Partitions", node.partitions, (index) => this.#partition(index)),
    ];
    this.element.replaceChildren(...parts.filter(Boolean));
    this.element.scrollTop = 0;
    // The control that had the focus is gone, so the focus goes to its successor.
    const successor = focused?.name && this.element.querySelector(`[name="${focused.name}"]`);
    if (focused) (successor || this.element).focus({ preventScroll: true });
  }

  #small(text) {
    return text ? element("small", {}, text) : "";
  }

  // Sets what is between backticks as code.
  #prose(text) {
    return text.split(/`([^`]*)`/).map((piece, i) => (i % 2 ? element("code", {}, piece) : piece));
  }

  #link(node, text = node.name) {
    return element("button", { className: "link", onclick: () => this.view.goTo(node) }, text);
  }

  #part(title, ...content) {
    return element("div", {}, element("h4", {}, title), ...content);
  }

  // Items past the first few are drawn only when they are asked for.
  #list(title, items, draw) {
    if (!items?.length) return undefined;
    const most = GraphDetails.#MOST_LISTED;
    const rows = (some) => some.map((item) => element("li", {}, ...draw(item)));
    const list = element("ul", {}, ...rows(items.slice(0, most)));
    if (items.length <= most) return this.#part(title, list);
    const rest = element("ul");
    const ontoggle = () => rest.replaceChildren(...rows(items.slice(most)));
    return this.#part(title, list, element("details", { ontoggle }, element("summary", {}, `${items.length - most} more`), rest));
  }

  #heading(node) {
    const path = this.view.graph.ancestors(node).flatMap((group) => [this.#link(group, group.label || group.name), " › "]);
    const about = [
      node.op ?? (node.kind === "repeat" ? "repeated block" : node.kind),
      node.part && `part ${node.part[0]} of ${node.part[1]}`,
      node.operators && countOf(node.operators, "operator"),
    ];
    return [
      path.length && element("p", { className: "path" }, ...path.slice(0, -1)),
      element("h3", {}, ...node.name.split(/(?<=[._])/).flatMap((piece) => [piece, element("wbr")])),
      element("p", { className: "about" }, about.filter(Boolean).join(" · ")),
      node.layout_note && element("p", { className: "about" }, node.layout_note),
    ];
  }

  #controls(node) {
    const { view } = this;
    const button = (name, text, onclick) => element("button", { name, onclick }, text);
    const controls = [];
    if (node.isGroup && node.parent) {
      controls.push(button("toggle", view.folding.isOpen(node) ? "Close" : "Open", () => view.toggle(node)));
    }
    const repeat = view.repeatAround(node);
    if (repeat) {
      const isFolded = view.folding.isFolded(repeat);
      const text = isFolded ? `Unfold all ${repeat.children.length}` : "Fold";
      controls.push(button("fold", text, () => view.setFolded(repeat, !isFolded)));
      if (isFolded) controls.push(this.#instanceMenu(repeat));
    }
    return controls.length && element("div", { className: "controls" }, ...controls);
  }

  #instanceMenu(repeat) {
    const { view } = this;
    const options = repeat.children.map((instance) =>
      element("option", {}, [instance.label, view.colouring.caption(instance)].filter(Boolean).join(" · ")),
    );
    const onchange = () => view.chooseInstance(repeat, repeat.children[menu.selectedIndex]);
    const menu = element("select", { name: "instance", ariaLabel: "Instance", onchange }, ...options);
    menu.selectedIndex = repeat.children.indexOf(view.folding.instance(repeat));
    return menu;
  }

  #amount(amount) {
    if (!amount) return undefined;
    const share = amount.share === undefined ? "" : ` · ${amount.share < 0.1 && amount.share > 0 ? "<0.1" : amount.share.toFixed(1)}%`;
    const isEstimate = amount.basis === "estimated" && !amount.text.includes("estimate");
    return [element("strong", {}, amount.text), share, isEstimate ? " (estimated)" : "", this.#small(amount.note)];
  }

  #facts(node) {
    const { colouring, graph } = this.view;
    const counts = (category) => {
      const shares = colouring.shares(node, category);
      const texts = shares.map(({ name, count }) => (node.isGroup ? `${name}\u00a0×${count.toLocaleString("en")}` : name));
      return texts.length && [texts.join(", ")];
    };
    const time = (key) => this.#amount(node[key]?.[colouring.timing]);
    const error = this.#amount(node.error);
    const facts = [
      [node.isGroup ? "Total time" : "Time", time("total")],
      ["Own time", time("own")],
      ["All parts", time("whole")],
      [node.isGroup ? "Size" : "Weights", this.#amount(node.bytes)],
      ["Error", error && [...error, node.is_cause ? " (starts here)" : "", this.#small(graph.measures.error?.title)]],
      ["Backend", counts("backend")],
      ["Fallbacks", node.isGroup && node.fallbacks && [this.#fallbacksButton(node)]],
      ["Precision", counts("precision")],
      ["Arguments", node.arguments && [element("code", {}, node.arguments)]],
    ];
    const rows = facts.filter(([, value]) => value).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, ...value)]);
    return element("dl", {}, ...rows);
  }

  #fallbacksButton(group) {
    const onclick = () => {
      const fallbacks = this.view.graph.inside(group).filter((node) => node.fallbacks && !node.isGroup);
      this.view.goToAll(fallbacks, "Fallbacks");
    };
    return element("button", { className: "link", onclick }, countOf(group.fallbacks, "operator"));
  }

  #fallback({ reason, fix, role, fallbacks, root_cause: causeName }) {
    if (!reason && !fix) return undefined;
    const title = fallbacks ? "Why it falls back" : `Why it is on the CPU${role ? ` (${role})` : ""}`;
    const [cause] = causeName ? this.view.graph.named(causeName) : [];
    const origin = cause ? element("p", {}, "Caused by ", this.#link(cause)) : "";
    return this.#part(title, element("p", {}, ...this.#prose(reason ?? "")), origin, this.#fix(fix));
  }

  #fix(fix) {
    return fix ? element("p", { className: "remedy" }, element("strong", {}, "Fix: "), ...this.#prose(fix)) : "";
  }

  #source({ source, code }) {
    if (!source && !code) return undefined;
    return this.#part("Source", element("p", {}, source ?? ""), code ? element("code", { className: "line" }, code) : "");
  }

  // A node's own findings come with their fixes. Those about something inside it lead there.
  #findings(node) {
    const { graph } = this.view;
    const inner = graph.inside(node);
    const numbers = [...new Set(inner.flatMap(({ findings }) => findings))].sort((one, other) => one - other);
    return this.#list("Findings", numbers, (number) => {
      const { text, fix } = graph.findings[number];
      const inList = element("a", { href: `#finding-${number}`, onclick: () => this.view.setAlone(false) }, "Go to the finding");
      if (node.findings.includes(number)) return [element("p", {}, ...this.#prose(text)), this.#fix(fix), inList];
      const onclick = () => this.view.goToAll(inner.filter(({ findings }) => findings.includes(number)), "The finding");
      return [element("p", { className: "brief", title: text }, ...this.#prose(text)), element("button", { className: "link", onclick }, "Show its place"), " · ", inList];
    });
  }

  #slowest(node) {
    const time = (child) => child.total?.[this.view.colouring.timing];
    let group = node;
    const timed = () => group.children.filter((child) => time(child)?.value > 0);
    while (timed().length === 1 && timed()[0].isGroup) [group] = timed();
    const slowest = timed().sort((one, other) => time(other).value - time(one).value).slice(0, 5);
    const row = (child) => [element("span", { className: "figure" }, time(child).text), this.#link(child, child.isGroup ? child.label : child.name)];
    return slowest.length > 1 && this.#list("Slowest inside, by total time", slowest, row);
  }

  #neighbours(node) {
    const { graph } = this.view;
    const { inputs, outputs } = graph.boundary(node);
    const type = (value) => element("code", {}, value.type ?? "unknown type");
    const named = (word, other) => element("small", {}, `${word} `, this.#link(other), other.module ? ` in ${other.module}` : "");
    const readers = (value) => {
      const outside = [...new Set(value.readers)].filter((reader) => !graph.contains(node, reader));
      const shown = outside.slice(0, GraphDetails.#MOST_LISTED).map((reader) => named("to", reader));
      const onclick = () => this.view.goToAll(outside, "Readers");
      const all = element("button", { className: "link", onclick }, `all ${outside.length} readers`);
      return outside.length > shown.length ? [...shown, element("small", {}, all)] : shown;
    };
    return [
      this.#list("Inputs", inputs, (value) => [type(value), named("from", value.node)]),
      this.#list("Outputs", outputs, (value) => [type(value), ...readers(value)]),
    ];
  }

  #partition(index) {
    const { graph, colouring } = this.view;
    const { label, operators = 0, bytes, times } = graph.partitions[index];
    const onclick = () => this.view.goToAll(graph.nodes.filter((node) => !node.isGroup && node.partitions.includes(index)), label);
    const facts = [countOf(operators, "operator"), times?.[colouring.timing]?.text, bytes?.text];
    return [element("button", { className: "link", onclick }, label), this.#small(facts.filter(Boolean).join(" · "))];
  }
}
