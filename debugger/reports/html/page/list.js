// A list of rows. Only those in view are in the document, so its length costs little. A long row wraps, and counts as
// one line until it has been drawn and measured.
"use strict";

const ROW_HEIGHT = 20;
const ROWS_BEYOND_VIEW = 12;

class List {
  // `draw(item)` makes a row, and `choose(item)` is called for a click or a key. Keys pass over an item that is `minor`.
  constructor(element, draw, choose) {
    Object.assign(this, { element, draw, choose, items: [], tops: [0], cursor: -1, emptyText: "" });
    element.classList.add("list");
    element.tabIndex = 0;
    element.setAttribute("role", "listbox");
    this.sheet = element.appendChild(make("div.sheet"));
    element.addEventListener("scroll", () => this.follow());
    element.addEventListener("click", (event) => this.click(event));
    element.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.render()).observe(element);
  }

  // Shows `items` with the cursor on one, or on none if it is -1, and brings the item at `wanted` into view.
  show(items, cursor, wanted = cursor) {
    const isNew = items !== this.items;
    Object.assign(this, { items, cursor });
    this.sheet.style.paddingTop = 0;
    if (isNew) {
      this.tops = Array.from({ length: items.length + 1 }, (_, index) => index * ROW_HEIGHT);
      this.sheet.replaceChildren();
      this.element.scrollTo(0, 0);
    }
    this.sheet.style.height = items.length > 0 ? `${this.tops.at(-1)}px` : "";
    if (wanted >= 0) this.reveal(wanted);
    this.render();
    if (wanted >= 0) this.reveal(wanted); // The rows above it may have wrapped.
  }

  reveal(index) {
    const { scrollTop, clientHeight } = this.element;
    const [top, bottom] = this.tops.slice(index, index + 2);
    const margin = document.activeElement === this.element ? 0 : Math.min(3 * ROW_HEIGHT, clientHeight / 4);
    if (top < scrollTop || bottom + margin > scrollTop + clientHeight) {
      this.element.scrollTop = top - Math.floor(clientHeight / ROW_HEIGHT / 3) * ROW_HEIGHT;
    }
  }

  // The last row that starts at or above this height.
  rowAt(height) {
    let [low, high] = [0, this.items.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.tops[middle] <= height) low = middle;
      else high = middle;
    }
    return low;
  }

  rowsInView() {
    const { scrollTop, clientHeight } = this.element;
    return [this.rowAt(scrollTop), this.rowAt(scrollTop + clientHeight) + 1];
  }

  // Corrects `tops` by the rows that have just been drawn, and keeps the first row in view where it is.
  measure(rows) {
    const [anchor] = this.rowsInView();
    const [before, end] = [this.tops[anchor], this.tops[this.end]];
    const heights = rows.map((row) => row.offsetHeight || ROW_HEIGHT);
    heights.forEach((height, position) => (this.tops[this.first + position + 1] = this.tops[this.first + position] + height));
    const growth = this.tops[this.end] - end;
    if (growth === 0) return;
    for (let index = this.end + 1; index < this.tops.length; index++) this.tops[index] += growth;
    this.sheet.style.height = `${this.tops.at(-1)}px`;
    this.element.scrollTop += this.tops[anchor] - before;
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
    this.sheet.style.paddingTop = `${this.tops[this.first]}px`;
    fill(this.sheet, this.items.length > 0 ? rows : make("p.empty", {}, this.emptyText));
    this.measure(rows);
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
