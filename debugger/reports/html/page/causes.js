// The ranked causes, each with its consequences folded beneath it, and their search and filters.
"use strict";

const CAUSES_AT_A_TIME = 100;
const CHIPS_SHOWN = 8;
const FORECAST_NOTICE = " for the framework's translator. The graphs and the times are sotdb's own.";

const causeView = { shown: causes, limit: CAUSES_AT_A_TIME, event: null };
const greatest = (key) => causes.reduce((most, cause) => Math.max(most, cause[key] ?? 0), 0);

function searchText(cause) {
  const keys = ["event", "reason", "message", "hint", "detail", "function", "source", "signature", "baseline", "runs"];
  const line = hasPlace(cause) ? fileNamed(cause.file).lines.get(cause.line) : "";
  const places = [cause, cause.caller ?? {}, ...(cause.consequences ?? [])].map(placeText);
  return (cause.searchText ??= [cause.kind.label, line, places, keys.map((key) => cause[key])].flat(2).join(" "));
}

function filterCauses() {
  const order = byId("order").value;
  const search = byId("search").value;
  const shown = causes.filter(
    (cause) => (causeView.event ?? cause.event) === cause.event && matches(searchText(cause), search),
  );
  causeView.shown = order === "rank" ? shown : shown.sort((one, other) => (other[order] ?? 0) - (one[order] ?? 0));
  causeView.limit = CAUSES_AT_A_TIME;
  for (const button of byId("kinds").children) {
    button.setAttribute("aria-pressed", (button.dataset.event ?? null) === causeView.event);
  }
  drawCauses();
}

function placeLink(place) {
  const text = [place.function && `${place.function} `, span("faint", briefPlaceText(place))];
  const isListed = hasPlace(place) && files.get(place.file)?.lines.has(place.line);
  return make(isListed ? "button.link" : "span", { title: place.file, ...(isListed && { onclick: () => selectPlace(place) }) }, text);
}

function changeText({ source, old, new: now, dimension, translator }) {
  if (source == null || old == null || now == null) return null;
  const subject = dimension == null || translator === "sotdb" ? source : `${source}.shape[${dimension}]`;
  return [make("code", {}, subject), " was ", make("code", {}, old), ", and is now ", make("code", {}, now)];
}

// Recompiles at one line are told apart by what changed.
function headline({ message, reason, old, new: now }) {
  return `${message ?? reason}${old == null || now == null ? "" : ` (${cut(old, 24)} → ${cut(now, 24)})`}`;
}

function patchView({ remedy, diff }) {
  const styles = { "+": ".added", "-": ".removed" };
  const lines = diff.split("\n").slice(0, -1).map((line) => make(`div${styles[line[0]] ?? ""}`, {}, line));
  return make("figure.patch", {}, make("figcaption", {}, `Patch: ${remedy}`), make("pre", {}, lines));
}

function causeFacts(cause) {
  const each = (items, draw) => items?.length > 0 && items.map((item) => make("div", {}, draw(item)));
  const chips = cause.linkedGraphs?.slice(0, CHIPS_SHOWN).map((graph) => graphChip(graph, () => selectCause(cause, graph)));
  const facts = [
    [{ GuardMiss: "Guard", Mismatch: "Differs" }[cause.event] ?? "Culprit", cause.detail && make("code", {}, cause.detail)],
    ["Change", changeText(cause)],
    ["Hidden behind", cause.hidden_behind],
    [{ GuardMiss: "Recorded", Mismatch: "Ran" }[cause.event] ?? "Ended", chips && [chips, cause.linkedGraphs.length > CHIPS_SHOWN && "…"]],
    ["Stack", cause.stack?.length > 1 && each(cause.stack, placeLink)],
    ["Places", cause.places?.length > 1 && each(cause.places, (place) => [placeLink(place), ` ×${place.count}`])],
    ["Runs", cause.runs?.map(runName).join(", ")],
    ["Ranks", cause.ranks?.join(", ")],
    ["Child processes", cause.child_processes && String(cause.child_processes)],
    ["Seen", cause.first_seen && [...new Set([cause.first_seen, cause.last_seen])].join(" to ")],
    ["Log", cause.excerpt && make("pre", {}, cause.excerpt.text, cause.excerpt.is_cut && "…")],
    ["Reason", make("code", {}, separated([cause.reason, cause.translator, cause.signature], " · "))],
  ];
  const rows = facts.filter(([, value]) => value).map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]);
  return [cause.hint && make("p.remedy", {}, prose(cause.hint)), cause.patch && patchView(cause.patch), make("dl", {}, rows)];
}

function consequenceTree(cause) {
  const rows = cause.consequences ?? [];
  const kinds = [...KINDS].map(([event, { label }]) => {
    const count = rows.reduce((sum, row) => sum + (row.event === event ? (row.count ?? 1) : 0), 0);
    return count > 0 && counted(count, label);
  });
  const items = rows.map((row) => {
    const { style, sign } = kindOf(row.event);
    const guard = row.event === "GuardMiss" && row.detail && make("div", {}, make("code", {}, cut(row.detail, 200)));
    const place = make("div", {}, placeLink(row), row.count > 1 && ` ×${row.count}`);
    return make(`li.${style}`, {}, span("sign", sign), make("div", {}, prose(row.message ?? row.reason), guard, place));
  });
  const summary = make("summary", {}, "Led to ", separated(kinds, ", "));
  const tree = make("details.consequences", { open: cause.isUnfolded ? "" : null }, summary, make("ul", {}, items));
  tree.addEventListener("click", (event) => event.stopPropagation());
  summary.addEventListener("click", () => (cause.isUnfolded = !tree.open));
  return rows.length > 0 && tree;
}

function toggleConsequences() {
  const unfolds = !causes.some((cause) => cause.isUnfolded);
  for (const cause of causes) cause.isUnfolded = unfolds;
  drawCauses();
}

function costText(cause) {
  const before = cause.baseline === "updated" ? `${cause.count_before} → ` : "";
  const count = before + counted(cause.count, cause.event === "Mismatch" ? "call" : "time");
  return separated([count, cause.graphs > 0 && counted(cause.graphs, "graph"), cause.seconds != null && duration(cause.seconds)], " · ");
}

function functionText({ function: name, module_class: moduleClass, module }) {
  return name && [` in ${name}`, moduleClass && [` of ${moduleClass}`, module && ` (${module})`]];
}

function causeCard(cause, order, most) {
  const isOpen = cause === selection.cause;
  const onclick = () => isSelectingText() || selectCause(cause);
  return make(
    `article.cause.${cause.kind.style}`,
    { role: "listitem", "aria-current": isOpen, "--share": most > 0 ? (cause[order] ?? 0) / most : 0, onclick },
    make(
      "header",
      {},
      span("number", cause.number),
      make("span.badge", { title: cause.event }, `${cause.kind.sign} ${cause.kind.label}`),
      cause.fatal && span("badge", "fatal"),
      cause.forecast && span("badge", "forecast"),
      cause.hidden_behind && span("badge", "hidden"),
      cause.patch && span("badge", "patch"),
      cause.baseline === "new" && span("badge.new", "new"),
      cause.baseline === "absent" && span("badge.gone", "gone"),
      span("cost", costText(cause)),
    ),
    make("p.message", {}, prose(headline(cause))),
    make("p.place", { title: cause.file }, placeText(cause), functionText(cause)),
    cause.caller && make("p.place", {}, "from ", placeLink(cause.caller)),
    cause.eager?.length > 0 && make("p.eager", {}, "Left eager: ", separated(cause.eager.map(placeLink), ", ")),
    consequenceTree(cause),
    isOpen && causeFacts(cause),
  );
}

function outlierNotice({ run, ranks, others, differences }) {
  const rows = differences.map(({ signature, count, usual }) => {
    const cause = causesBySignature.get(signature);
    const name = cause ? link(() => selectCause(cause), `${cause.number}. ${cut(headline(cause), 60)}`) : signature;
    return make("div", {}, name, `: ${counted(count, "time")}, against ${usual}`);
  });
  const [odd, usual] = [ranks, others].map((group) => `rank${group.length === 1 ? "" : "s"} ${cut(group.join(", "), 40)}`);
  const heading = `In ${runName(run)}, ${odd} ${ranks.length === 1 ? "differs" : "differ"} from ${usual}`;
  return make("aside.notice", {}, make("b", {}, heading), rows);
}

function nothingToList() {
  if (causes.length > 0) return "No cause matches.";
  if (report.check) return report.check.differed === 0 && report.check.compared > 0 ? "No mismatch." : "No causes.";
  if (report.unseen?.length > 0) return "No causes in what was seen.";
  if (report.calls === 0 && report.graphs === 0) {
    return "Nothing was captured. Name a function with --capture FILE:QUALNAME, decorate it with @sotdb.capture, " +
      "or hand it to torch.compile or paddle.jit.to_static.";
  }
  return "No breaks, fallbacks or recompiles.";
}

function exportNotice(findings) {
  const { model, exported, obstacles, unseen, limits, dynamic_shapes: shapes, tried } = findings;
  const at = ({ file, line }) => file && ` at ${file.split("/").pop()}:${line}`;
  const outcome = exported ? "succeeded" : `failed, with ${unseen ? "at least " : ""}${counted(obstacles, "obstacle")}`;
  return make(
    "div.notice",
    {},
    make("p", {}, `The export of ${model}`, at(findings), ` ${outcome}.`),
    unseen && make("p", {}, `sotdb could look no further: ${unseen}`),
    limits.map((limit) => make("p.place", {}, limit.text, at(limit))),
    shapes && make("p", {}, `The code allows these sizes (tried, ${tried}): `, make("code", {}, `dynamic_shapes=${shapes}`)),
  );
}

function drawCauses() {
  const { shown, limit } = causeView;
  const order = byId("order").value === "count" || greatest("seconds") === 0 ? "count" : "seconds";
  const most = greatest(order);
  const hadFocus = byId("causes").contains(document.activeElement);
  const showMore = () => {
    causeView.limit += CAUSES_AT_A_TIME;
    drawCauses();
  };
  fill(
    byId("causes"),
    report.is_forecast && make("aside.notice", {}, make("b", {}, "A forecast"), FORECAST_NOTICE),
    report.outliers?.map(outlierNotice),
    report.check && [report.check, ...report.check.gaps].map(({ text }) => make("aside.notice", {}, text)),
    report.unseen?.map((what) => make("aside.notice", {}, make("b", {}, "Not seen: "), what)),
    shown.slice(0, limit).map((cause) => causeCard(cause, order, most)),
    shown.length > limit && make("p.empty", {}, link(showMore, `Show more of the other ${shown.length - limit}`)),
    shown.length === 0 && make("p.empty", {}, nothingToList()),
    report.exports?.map(exportNotice),
  );
  if (hadFocus) byId("causes").focus({ preventScroll: true });
}

function moveAmongCauses(distance) {
  const { shown } = causeView;
  const index = shown.indexOf(selection.cause);
  if (shown.length > 0) selectCause(shown[clamp(index < 0 ? distance - 1 : index + distance, 0, shown.length - 1)]);
}

function followCause(previous) {
  const { cause } = selection;
  if (cause === previous.cause && selection.graph === previous.graph) return;
  if (cause !== previous.cause && !causeView.shown.includes(cause)) {
    byId("search").value = "";
    causeView.event = null;
    filterCauses();
  }
  causeView.limit = Math.max(causeView.limit, causeView.shown.indexOf(cause) + 1);
  drawCauses();
  if (cause !== previous.cause) scrollWithin(byId("causes"), byId("causes").querySelector("[aria-current=true]"));
}

function kindButton(event, label, count, style) {
  const onclick = () => {
    causeView.event = causeView.event === event ? null : event;
    filterCauses();
  };
  return make(`button.chip.${style}`, { "data-event": event, onclick }, label, span("count", count));
}

function setUpCauses() {
  const buttons = [...KINDS].map(([event, { label, style, sign }]) => {
    const count = causes.filter((cause) => cause.event === event).length;
    return count > 0 && kindButton(event, [span("sign", sign), label], count, style);
  });
  fill(byId("kinds"), causes.length > 0 && [kindButton(null, "all", causes.length, "all"), buttons]);
  byId("order").querySelector("[value=seconds]").hidden = greatest("seconds") === 0;
  byId("order").addEventListener("change", filterCauses);
  byId("search").addEventListener("input", filterCauses);
  byId("search").addEventListener("keydown", (event) => {
    if ((event.key === "Enter" || event.key === "ArrowDown") && causeView.shown.length > 0) {
      event.preventDefault();
      byId("causes").focus();
      selectCause(causeView.shown[0]);
    }
  });
  byId("causes").addEventListener("keydown", (event) => {
    const distance = distanceOf(event, 5);
    if (distance === undefined) return;
    event.preventDefault();
    moveAmongCauses(distance);
  });
  watchers.push(followCause);
  filterCauses();
}
