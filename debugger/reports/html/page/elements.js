// Making elements and words. Text reaches the document only through `fill` and attributes, so it is never markup.
"use strict";

const byId = (id) => document.getElementById(id);

// Characters that are invisible or reorder their neighbours are spelled out, as they are at the prompt.
function legible(text) {
  return String(text).replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code}`;
  });
}

// Children are nodes, text, or arrays of them. Those that are null, false or "" are left out.
function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") {
      fragment.append(child instanceof Node ? child : legible(child));
    }
  }
  element.replaceChildren(fragment);
  return element;
}

// `properties` are attributes, but for `onclick`, and for those that start with "--", which are set in the style.
function configure(element, classes, properties, children) {
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (name === "onclick") {
      element.addEventListener("click", (event) => {
        event.stopPropagation();
        value();
      });
    } else if (name.startsWith("--")) {
      element.style.setProperty(name, value);
    } else if (value != null) {
      element.setAttribute(name, legible(value));
    }
  }
  return fill(element, children);
}

// `kind` is a tag and its classes: "span.badge".
function make(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  return configure(document.createElement(tag), classes, properties, children);
}

function makeShape(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  return configure(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, properties, children);
}

const span = (classes, ...children) => make(`span.${classes}`, {}, children);
const link = (onclick, ...children) => make("button.link", { onclick }, children);
// Messages and hints quote code between backticks.
const prose = (text) => text.split(/(`[^`]+`)/).map((part, index) => (index % 2 ? make("code", {}, part.slice(1, -1)) : part));
const separated = (items, separator) => items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const duration = (seconds) => (seconds < 1 ? `${(seconds * 1000).toFixed(1)} ms` : `${seconds.toFixed(1)} s`);
const cut = (text, limit) => (text.length > limit ? `${text.slice(0, limit - 1)}…` : text);
const cutStart = (text, limit) => (text.length > limit ? `…${text.slice(1 - limit)}` : text);

// A click that ends a drag over text is meant to select the text, so callers ignore it.
const isSelectingText = () => !getSelection().isCollapsed;

// The entry of a Map, which `create` makes if there is none.
function entryOf(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return map.get(key);
}

// Whether `text` has each word of a search, in any letter case.
function matches(text, search) {
  const lowered = text.toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => lowered.includes(word));
}

// How far a key moves in a list whose page has this many items, or undefined.
function distanceOf(event, page) {
  const distances = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: 1e9, Home: -1e9 };
  return event.ctrlKey || event.metaKey || event.altKey ? undefined : distances[event.key];
}

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

// scrollIntoView() would also scroll the notebook that holds the page.
function scrollWithin(container, element) {
  if (!element) return;
  const outer = container.getBoundingClientRect();
  const inner = element.getBoundingClientRect();
  const shift = (before, after) => (before < 0 ? before : Math.min(Math.max(after, 0), before));
  const margin = inner.width < outer.width / 2 ? outer.width / 5 : 0;
  container.scrollBy(
    shift(inner.left - outer.left - margin, inner.right - outer.right + margin),
    shift(inner.top - outer.top, inner.bottom - outer.bottom),
  );
}
