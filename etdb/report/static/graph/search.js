"use strict";

// The search box and its list of results, as a combobox.
class GraphSearch {
  static #MOST_LISTED = 50;

  #found = [];
  #active = 0;

  constructor(view) {
    this.view = view;
    this.input = element("input", {
      type: "search",
      placeholder: "Find a layer or operator",
      role: "combobox",
      ariaLabel: "Find in the graph",
      ariaExpanded: "false",
      ariaAutoComplete: "list",
      autocomplete: "off",
      spellcheck: false,
      oninput: () => this.#update(),
      onclick: () => this.#update(),
      onblur: () => this.#setOpen(false),
      onkeydown: (event) => this.#press(event),
    });
    this.input.setAttribute("aria-controls", "graph-results");
    this.list = element("ul", { id: "graph-results", role: "listbox", ariaLabel: "Matches", tabIndex: -1 });
    this.count = element("p", { role: "status" });
    // Pressing on the list must not take the focus, which would close it before the click.
    const onmousedown = (event) => event.preventDefault();
    this.popup = element("div", { className: "results", hidden: true, onmousedown }, this.count, this.list);
    this.element = element("div", { className: "graph-search" }, this.input, this.popup);
  }

  clear() {
    this.input.value = "";
    this.#found = [];
    this.#setOpen(false);
  }

  #update() {
    const hasQuery = this.input.value.trim() !== "";
    const found = this.view.graph.search(this.input.value);
    this.#found = found.slice(0, GraphSearch.#MOST_LISTED);
    const cut = found.length > this.#found.length ? `; the first ${this.#found.length} are listed` : "";
    this.count.textContent = found.length ? `${found.length.toLocaleString("en")} found${cut}` : "Nothing found";
    this.list.replaceChildren(...this.#found.map((node, i) => this.#option(node, i)));
    this.#setOpen(hasQuery);
    this.#activate(0);
    this.view.highlight(found.length ? found : undefined);
  }

  #option(node, i) {
    const part = node.part && `part ${node.part[0]} of ${node.part[1]}`;
    const about = node.isGroup ? [node.op ?? node.kind, part] : [node.op ?? node.kind, node.module];
    return element(
      "li",
      { id: `graph-result-${i}`, role: "option", onclick: () => this.#choose(node) },
      element("span", {}, node.name),
      element("small", {}, about.filter(Boolean).join(" · ")),
    );
  }

  #setOpen(isOpen) {
    this.popup.hidden = !isOpen;
    this.input.ariaExpanded = String(isOpen);
    if (!isOpen) this.input.removeAttribute("aria-activedescendant");
  }

  #activate(place) {
    this.#active = place;
    [...this.list.children].forEach((option, i) => (option.ariaSelected = String(i === place)));
    const option = this.list.children[place];
    if (!option) return this.input.removeAttribute("aria-activedescendant");
    this.input.setAttribute("aria-activedescendant", option.id);
    option.scrollIntoView({ block: "nearest" });
  }

  #choose(node) {
    this.view.highlight(undefined);
    this.view.goTo(node);
    this.view.viewport.focus({ preventScroll: true });
  }

  #press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const count = this.#found.length;
    if (step && this.popup.hidden) this.#update();
    else if (step && count) this.#activate((this.#active + step + count) % count);
    else if (event.key === "Enter" && count) this.#choose(this.#found[this.#active]);
    else if (event.key === "Escape" && this.input.value) {
      this.clear();
      this.view.highlight(undefined);
    } else return;
    event.preventDefault();
  }
}
