// Finds the layers of a model: stretches of statements that come again and again, one straight after the other.
"use strict";

const FEWEST_STATEMENTS_SAVED = 4;

// A number for each statement, which two share if the same instruction made them.
function tokensOf(statements) {
  const known = new Map();
  return statements.map(({ name, file, line, offset }) =>
    entryOf(known, `${name} ${line} ${offset} ${file}`, () => known.size),
  );
}

// Each longest stretch of tokens[start..end) that has a period and holds it twice: [{start, end, period}].
// Such a stretch must hold two positions that are consecutive multiples of its period, so only those are tried.
function periodicRuns(tokens, start, end) {
  const runs = [];
  const reach = new Int32Array(end - start); // The end of the longest run so far that holds each position.
  for (let period = 1; 2 * period <= end - start; period++) {
    for (let probe = start; probe + period < end; probe += period) {
      // Within a known run, a longer period is only a multiple of that run's.
      if (tokens[probe] !== tokens[probe + period] || reach[probe - start] >= Math.min(probe + 2 * period, end)) continue;
      let low = probe;
      let high = probe;
      while (low > start && tokens[low - 1] === tokens[low - 1 + period]) low--;
      while (high + period < end && tokens[high] === tokens[high + period]) high++;
      if (high - low < period || reach[low - start] >= high + period) continue;
      runs.push({ start: low, end: high + period, period });
      for (let index = low; index < high + period; index++) {
        reach[index - start] = Math.max(reach[index - start], high + period);
      }
    }
  }
  return runs;
}

// The repeats to fold in tokens[start..end), in order and with no overlap: [{start, period, count}].
function findRepeats(tokens, start, end) {
  const saving = (run) => (Math.floor((run.end - run.start) / run.period) - 1) * run.period;
  const taken = new Uint8Array(end - start);
  const repeats = [];
  for (const run of periodicRuns(tokens, start, end).sort((one, other) => saving(other) - saving(one))) {
    while (run.start < run.end && taken[run.start - start]) run.start++;
    let free = run.start;
    while (free < run.end && !taken[free - start]) free++;
    run.end = free;
    if (saving(run) >= FEWEST_STATEMENTS_SAVED) {
      const count = Math.floor((run.end - run.start) / run.period);
      taken.fill(1, run.start - start, run.start - start + count * run.period);
      repeats.push({ start: run.start, period: run.period, count });
    }
  }
  return repeats.sort((one, other) => one.start - other.start);
}
