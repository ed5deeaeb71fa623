"use strict";

// Strings among the children become text nodes, so no name is ever read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Calls `fill` with each element of a class, and the JSON that the page put inside it.
function fillEach(className, fill) {
  for (const holder of document.querySelectorAll(`section > .${className}`)) {
    fill(holder, JSON.parse(holder.firstElementChild.textContent));
  }
}
