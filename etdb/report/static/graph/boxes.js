"use strict";

function svgElement(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

// Draws one node: a closed box, or an open group's frame and title bar.
class GraphBoxPainter {
  static #FONTS = { label: "600 13px", detail: "11px", amount: "600 11px", pill: "600 10px" };
  static #PARTITION_COLOURS = 4; // As in graph.css.
  #ruler = document.createElement("canvas").getContext("2d");

  constructor(graph, folding, colouring) {
    Object.assign(this, { graph, folding, colouring });
  }

  // Text is left out if `isTiny`, when it could not be read.
  draw(box, isTiny) {
    const { node, isOpen } = box;
    const { tint, strength, isUnknown } = isOpen ? {} : this.colouring.paint(node);
    const drawn = svgElement("g", {
      id: `graph-node-${node.id}`,
      class: `node kind-${node.kind} ${isOpen ? "open" : "closed"}`,
      role: "treeitem",
      "aria-label": this.#describe(node),
      "aria-level": node.depth,
      "aria-expanded": node.isGroup ? isOpen : undefined,
      "data-id": node.id,
      transform: `translate(${box.x} ${box.y})`,
      style: tint && `--tint: ${tint}; --strength: ${strength}%`,
    });
    drawn.classList.toggle("unknown", Boolean(isUnknown));
    drawn.classList.toggle("fallback", Boolean(node.fallbacks) && !node.isGroup);
    drawn.classList.toggle("minor", node.role === "bookkeeping");
    drawn.append(svgElement("title", {}, this.#describe(node)), ...this.#shape(box));
    if (!isOpen && !isTiny) drawn.append(...this.#strip(box), ...this.#lines(box));
    if (isOpen && !isTiny) drawn.append(...this.#titleBar(box));
    if (!isTiny) drawn.append(...this.#pills(box));
    return drawn;
  }

  #describe(node) {
    const backends = this.colouring.shares(node, "backend").map(({ name }) => name);
    const facts = [
      node.name,
      node.part && `part ${node.part[0]} of ${node.part[1]}`,
      node.detail,
      this.colouring.caption(node),
      backends.length && `backend ${backends.join(" and ")}`,
      node.partitions.length && countOf(node.partitions.length, "partition"),
      node.fallbacks && (node.isGroup ? countOf(node.fallbacks, "fallback") : "fallback"),
      node.findings.length && countOf(node.findings.length, "finding"),
    ];
    return facts.filter(Boolean).join(", ");
  }

  #shape({ node, isOpen, width, height }) {
    const rx = node.kind === "input" || node.kind === "output" ? height / 2 : node.isGroup ? 9 : 4;
    const sheet = (name, offset, grown = 0) =>
      svgElement("rect", { class: name, x: offset, y: offset, width: width + grown, height: height + grown, rx: rx + grown / 2 });
    // An open frame is transparent, so only the rims of the sheets behind it are drawn.
    const rim = (offset) =>
      svgElement("path", { class: "sheet", d: `M${rx + offset} ${height + offset}H${width + offset - rx}q${rx} 0 ${rx} ${-rx}V${rx + offset}` });
    const stack = this.folding.isFolded(node) ? [7, 3.5].map((offset) => (isOpen ? rim(offset) : sheet("sheet", offset))) : [];
    const title = isOpen ? [svgElement("rect", { class: "title-bar", width, height: GraphArrangement.TITLE, rx })] : [];
    return [...stack, sheet("ring", -4, 8), sheet("body", 0), ...title];
  }

  // A bar along the bottom that divides the node's operators by backend, or by precision.
  #strip({ node, width, height }) {
    const shares = this.colouring.shares(node);
    const total = shares.reduce((sum, { count }) => sum + count, 0);
    const least = 4; // One operator in a thousand must still show.
    let x = 10;
    return shares.map(({ count, colour }) => {
      const length = least + ((width - 20 - least * shares.length) * count) / total;
      x += length;
      return svgElement("rect", { x: x - length, y: height - 5.5, width: length - 1, height: 3, rx: 1.5, fill: colour });
    });
  }

  #lines({ node, width }) {
    const caption = this.colouring.caption(node);
    const taken = caption ? this.#measure(caption, "amount") + 6 : 0;
    const isPort = node.kind === "input" || node.kind === "output";
    const left = isPort ? 18 : 10;
    const room = width - left - 10;
    // The amount goes on the first line, unless a group's button or a long name is there.
    const isBelow = node.isGroup || this.#measure(node.label, "label") + taken > room;
    const labelRoom = room - (node.isGroup ? 18 : 0);
    return [
      this.#text(node.label, "label", left, 19, labelRoom),
      this.#text(node.detail ?? "", "detail", left, 33, room - (isBelow ? taken : 0)),
      this.#text(caption, "amount", width - 10, isBelow ? 33 : 19, room),
      ...(node.isGroup ? [this.#button("toggle", width - 16, "M-4 0h8M0-4v8")] : []),
    ];
  }

  #titleBar({ node, width }) {
    const parts = [this.#button("toggle", width - 16, "M-4 0h8")];
    let right = width - 32;
    if (this.folding.isFolded(node)) {
      const place = node.children.indexOf(this.folding.instance(node)) + 1;
      parts.push(
        this.#button("next", right - 14, "M-2-4l4 4l-4 4"),
        svgElement("text", { class: "place", x: right - 52, y: 19 }, `${place} of ${node.children.length}`),
        this.#button("previous", right - 90, "M2-4l-4 4l4 4"),
      );
      right -= 108;
    }
    const caption = this.colouring.caption(node);
    const room = right - 18 - this.#measure(caption, "amount");
    return [...parts, this.#text(caption, "amount", right, 19, width), this.#text(node.label, "label", 10, 19, room)];
  }

  #button(action, x, d) {
    return svgElement(
      "g",
      { class: "button", "data-action": action, transform: `translate(${x} 15)` },
      svgElement("rect", { x: -16, y: -15, width: 32, height: 30 }),
      svgElement("circle", { r: 8.5 }),
      svgElement("path", { d }),
    );
  }

  // Labels on the top border: partitions and fallbacks from the right, findings from the left.
  #pills({ node, isOpen, width }) {
    const pills = [];
    let right = width - (node.isGroup ? 26 : 6); // Clear of a group's button.
    const add = (kind, text, left) => {
      const length = Math.max(14, this.#measure(text, "pill") + 9);
      const x = left ?? right - length;
      if (left === undefined) right = x - 3;
      const shape = svgElement("rect", { x, y: -8, width: length, height: 14, rx: 7 });
      pills.push(svgElement("g", { class: `pill ${kind}` }, shape, svgElement("text", { x: x + length / 2, y: 2.5 }, text)));
    };
    if (node.fallbacks && !isOpen) add("fallback", node.isGroup ? `▲ ${node.fallbacks}` : "▲ CPU");
    // Partitions take turns at a few colours, so that the place where one ends stands out.
    const turn = node.partitions.length === 1 ? ` turn-${node.partitions[0] % GraphBoxPainter.#PARTITION_COLOURS}` : "";
    if (node.partitions.length && !isOpen) add(`partition${turn}`, this.#partitionNames(node.partitions));
    if (node.role && node.role !== "bookkeeping") add("role", node.role);
    this.flagged ??= this.graph.withAncestors(this.graph.nodes.filter(({ findings }) => findings.length));
    this.causes ??= this.graph.withAncestors(this.graph.nodes.filter((other) => other.is_cause));
    if (node.is_cause || (!isOpen && this.causes.has(node))) add("flagged", "! cause", 6);
    else if (node.findings.length || (!isOpen && this.flagged.has(node))) add("flagged", "!", 6);
    return pills;
  }

  #partitionNames(partitions) {
    if (partitions.length > 2) return `# ×${partitions.length}`;
    return partitions.map((index) => this.graph.partitions[index].label.match(/#\d+$/)?.[0] ?? "#").join(" ");
  }

  #measure(text, kind) {
    this.#ruler.font = `${GraphBoxPainter.#FONTS[kind]} system-ui, sans-serif`;
    return this.#ruler.measureText(text).width;
  }

  #text(text, kind, x, y, room) {
    let kept = [...text].slice(0, 100);
    let shown = text;
    for (let width; kept.length && (width = this.#measure(shown, kind)) > room; ) {
      kept = kept.slice(0, Math.max(0, Math.min(kept.length - 1, Math.ceil((shown.length * room) / width))));
      shown = kept.length ? `${kept.join("")}…` : "";
    }
    return svgElement("text", { class: kind, x, y }, shown);
  }
}
