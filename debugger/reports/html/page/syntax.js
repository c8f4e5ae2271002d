// Colours for Python, a line at a time.
"use strict";

const KEYWORDS =
  "False None True and as assert async await break class continue def del elif else except finally for from global " +
  "if import in is lambda nonlocal not or pass raise return try while with yield";

const TOKEN = new RegExp(
  [
    /(?<comment>#.*)/.source,
    /(?<string>(?:\b[rbfu]{1,2})?(?:(?<long>"""|''')|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?))/.source,
    `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
    /(?<numeral>\b\d[\w.]*)/.source,
  ].join("|"),
  "g",
);

// Gives `tokens`, a list of [start, end, class], and `quote`, which opened a long string that the line leaves open.
function scanLine(text, quote) {
  const tokens = [];
  let position = 0;
  for (;;) {
    if (quote) {
      const close = text.indexOf(quote, position);
      tokens.push([position, close < 0 ? text.length : close + 3, "string"]);
      if (close < 0) return { tokens, quote };
      position = close + 3;
    }
    TOKEN.lastIndex = position;
    const found = TOKEN.exec(text);
    if (!found) return { tokens };
    position = TOKEN.lastIndex;
    tokens.push([found.index, position, Object.keys(found.groups).find((name) => found.groups[name])]);
    quote = found.groups.long;
  }
}

// Python's columns count the bytes of UTF-8.
function indexOfColumn(text, column) {
  return new TextDecoder().decode(new TextEncoder().encode(text).subarray(0, column)).length;
}

function colouredPart(text, tokens, from, to) {
  const pieces = [];
  for (const [start, end, style] of tokens.filter(([start, end]) => end > from && start < to)) {
    pieces.push(text.slice(from, Math.max(start, from)), span(style, text.slice(Math.max(start, from), Math.min(end, to))));
    from = Math.min(end, to);
  }
  return [pieces, text.slice(from, to)];
}

// The line's text in colour, with a mark on as much of `range` as lies in it.
function colouredLine({ line, text, tokens }, range) {
  if (!(range?.column >= 0 && range.end_column > 0 && range.line <= line && line <= range.end_line)) {
    return colouredPart(text, tokens, 0, text.length);
  }
  const start = line === range.line ? indexOfColumn(text, range.column) : text.length - text.trimStart().length;
  const end = line === range.end_line ? Math.max(indexOfColumn(text, range.end_column), start) : text.length;
  return [
    colouredPart(text, tokens, 0, start),
    make("mark", {}, colouredPart(text, tokens, start, end)),
    colouredPart(text, tokens, end, text.length),
  ];
}
