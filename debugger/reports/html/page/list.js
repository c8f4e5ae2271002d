// A list of rows of one height. Only those in view are in the document, so its length costs nothing.
"use strict";

const ROW_HEIGHT = 20;
const ROWS_BEYOND_VIEW = 12;

class List {
  // `draw(item)` makes a row, and `choose(item)` is called for a click or a key. Keys pass over an item that is `minor`.
  constructor(element, draw, choose) {
    Object.assign(this, { element, draw, choose, items: [], cursor: -1, emptyText: "" });
    element.classList.add("list");
    element.tabIndex = 0;
    element.setAttribute("role", "listbox");
    this.sheet = element.appendChild(make("div.sheet"));
    element.addEventListener("scroll", () => this.follow());
    element.addEventListener("click", (event) => this.click(event));
    element.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.follow()).observe(element);
  }

  // Shows `items` with the cursor on one, or on none if it is -1, and brings the item at `wanted` into view.
  show(items, cursor, wanted = cursor) {
    const isNew = items !== this.items;
    Object.assign(this, { items, cursor });
    this.sheet.style.height = items.length > 0 ? `${items.length * ROW_HEIGHT}px` : "";
    this.sheet.style.paddingTop = 0;
    if (isNew) {
      this.sheet.replaceChildren();
      this.element.scrollTo(0, 0);
    }
    if (wanted >= 0) this.reveal(wanted);
    this.render();
  }

  reveal(index) {
    const { scrollTop, clientHeight } = this.element;
    const top = index * ROW_HEIGHT;
    const margin = document.activeElement === this.element ? 0 : Math.min(3 * ROW_HEIGHT, clientHeight / 4);
    if (top < scrollTop || top + ROW_HEIGHT + margin > scrollTop + clientHeight) {
      this.element.scrollTop = top - Math.floor(clientHeight / ROW_HEIGHT / 3) * ROW_HEIGHT;
    }
  }

  rowsInView() {
    const { scrollTop, clientHeight } = this.element;
    return [Math.floor(scrollTop / ROW_HEIGHT), Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT)];
  }

  follow() {
    const [first, end] = this.rowsInView();
    if (first < this.first || Math.min(end, this.items.length) > this.end) this.render();
  }

  render() {
    const [first, end] = this.rowsInView();
    this.first = Math.max(first - ROWS_BEYOND_VIEW, 0);
    this.end = Math.min(end + ROWS_BEYOND_VIEW, this.items.length);
    const rows = this.items.slice(this.first, this.end).map((item, position) => {
      const row = this.draw(item);
      const index = this.first + position;
      row.classList.add("row");
      row.id = `${this.element.id}-${index}`;
      row.dataset.index = index;
      row.setAttribute("role", "option");
      row.setAttribute("aria-selected", index === this.cursor);
      return row;
    });
    this.sheet.style.paddingTop = `${this.first * ROW_HEIGHT}px`;
    fill(this.sheet, this.items.length > 0 ? rows : make("p.empty", {}, this.emptyText));
    this.element.setAttribute("aria-activedescendant", this.cursor < 0 ? "" : `${this.element.id}-${this.cursor}`);
  }

  click(event) {
    const row = event.target.closest(".row");
    if (row && !isSelectingText()) this.choose(this.items[row.dataset.index]);
  }

  press(event) {
    const distance = distanceOf(event, Math.floor(this.element.clientHeight / ROW_HEIGHT) - 1);
    if (distance === undefined || this.items.length === 0) return;
    event.preventDefault();
    const start = this.cursor < 0 ? this.rowsInView()[0] - Math.sign(distance) : this.cursor;
    const goal = clamp(start + distance, 0, this.items.length - 1);
    const item = this.nearest(goal, Math.sign(distance)) ?? this.nearest(goal, -Math.sign(distance));
    if (item) this.choose(item);
  }

  nearest(index, direction) {
    while (this.items[index]?.minor) index += direction;
    return this.items[index];
  }
}
