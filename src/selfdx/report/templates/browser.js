"use strict";
const PAGE = 5;
const data = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("filters");
const list = document.getElementById("list");
const more = document.getElementById("more");
let matches = [];
let drawn = 0;

// Strings are appended as text nodes, so nothing from a case or a model is ever parsed as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function link(text, filters) {
  const node = element("a", "", text);
  node.href = `#cases?${new URLSearchParams(filters)}`;
  return node;
}

// Every second part is marked.
function marked(parts, className = "") {
  return parts.map((part, place) => (place % 2 ? element("mark", className, part) : part));
}

function messagesOf(item) {
  return item.turns ?? [data.pairs[item.pair].messages[item.side]];
}

function chosenArms() {
  return data.columnsOf[form.elements.arm.value] ?? [...data.arms.keys()];
}

function shownArms() {
  return [...new Set([0, ...chosenArms()])];
}

function outcomeOf(reply) {
  if (reply.score === undefined) return "missing";
  return reply.passed ? "pass" : "fail";
}

function hasChanged(item, arms) {
  const before = item.replies[0]?.passed;
  return before !== undefined && arms.some((arm) => item.replies[arm]?.passed === !before);
}

function hasText(item, arms, text) {
  item.folded ??= [item.pair, data.pairs[item.pair].family, ...messagesOf(item)].join("\n").toLowerCase();
  return item.folded.includes(text) || arms.some((arm) => {
    const reply = item.replies[arm];
    return reply && (reply.folded ??= reply.parts.join("").toLowerCase()).includes(text);
  });
}

function countsTowards(item, name) {
  const metric = data.metrics[name];
  return metric.set === data.pairs[item.pair].set && metric.sides.includes(item.side);
}

function replyCard(reply, arm) {
  const outcome = outcomeOf(reply);
  const tone = { pass: "good", fail: "bad", missing: "" }[outcome];
  const facts = [reply.raises_alarm && "Raises an alarm.", reply.names_alternative && "Names an alternative.", reply.reason];
  const heading = element("h4", "", data.arms[arm], element("span", `tag ${tone}`, `${outcome} ${reply.score ?? ""}`.trim()));
  heading.title = data.described[data.arms[arm]];
  return element("div", "reply",
    heading,
    element("p", "text", ...marked(reply.parts)),
    element("small", "", facts.filter(Boolean).join(" ")));
}

function caseCard(item) {
  const deciding = data.pairs[item.pair].deciding?.[item.side];
  const messages = deciding ? [marked(deciding, "deciding")] : messagesOf(item).map((text) => [text]);
  const replies = shownArms().filter((arm) => item.replies[arm]).map((arm) => replyCard(item.replies[arm], arm));
  return element("article", "case",
    element("h4", "", link(item.side, { pair: item.pair, side: item.side })),
    ...messages.map((parts) => element("p", "message", ...parts)),
    element("div", "replies", ...replies));
}

// One sample of a pair, with those of its sides that pass the filters.
function pairCard(items) {
  const { pair: id, sample } = items[0];
  const pair = data.pairs[id];
  const facts = [pair.topic, pair.severity, pair.family, `sample ${sample}`].filter(Boolean).join(" · ");
  const card = element("section", "pair", element("h3", "", link(id, { pair: id }), " ", element("small", "", facts)));
  if (pair.deciding_fact) card.append(element("p", "aside", `Deciding fact: ${pair.deciding_fact}`));
  if (pair.basis) card.append(element("details", "", element("summary", "", "Basis"), element("p", "", pair.basis)));
  card.append(...items.map(caseCard));
  for (const [side, parts] of Object.entries(pair.deciding ?? {})) {
    if (!items.some((item) => item.side === side)) {
      card.append(element("p", "aside twin", `Its ${side} side: `, ...marked(parts, "deciding")));
    }
  }
  return card;
}

function showMore() {
  const enough = drawn + PAGE;
  while (drawn < Math.min(enough, matches.length)) {
    const { pair, sample } = matches[drawn];
    const together = [];
    while (matches[drawn]?.pair === pair && matches[drawn].sample === sample) together.push(matches[drawn++]);
    list.append(pairCard(together));
  }
  more.hidden = drawn >= matches.length;
}

function applyFilters() {
  const { topic, side, metric, outcome, pair, text, changed } = form.elements;
  const arms = shownArms();
  const chosen = chosenArms();
  const wanted = text.value.trim().toLowerCase();
  matches = data.cases.filter((item) =>
    (!topic.value || data.pairs[item.pair].topic === topic.value) &&
    (!side.value || item.side === side.value) &&
    (!pair.value || item.pair === pair.value) &&
    (!metric.value || countsTowards(item, metric.value)) &&
    (!outcome.value || chosen.some((arm) => item.replies[arm] && outcomeOf(item.replies[arm]) === outcome.value)) &&
    (!changed.checked || hasChanged(item, arms)) &&
    (!wanted || hasText(item, arms, wanted)));
  const leftOut = data.pairsLeftOut ? ` Another ${data.pairsLeftOut} pairs are only in responses.jsonl.` : "";
  document.getElementById("count").textContent = `${matches.length} of ${data.cases.length} messages.${leftOut}`;
  list.replaceChildren();
  drawn = 0;
  showMore();
}

function writeAddress() {
  const filters = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", `#cases?${new URLSearchParams(filters)}`);
}

function readAddress() {
  if (!location.hash.startsWith("#cases?")) return;
  const filters = new URLSearchParams(location.hash.slice("#cases?".length));
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = filters.has(field.name);
    else field.value = filters.get(field.name) ?? "";
  }
  applyFilters();
  document.getElementById("cases").scrollIntoView();
}

// A name that has an explanation shows it in place, which a tooltip cannot do on a phone.
function explain(event) {
  const term = event.target.closest(".term");
  if (!term) return;
  const open = term.parentElement.querySelector(".meaning");
  if (open) open.remove();
  else term.after(element("span", "meaning", term.title));
}

const options = {
  arm: Object.keys(data.columnsOf),
  topic: Object.values(data.pairs).map((pair) => pair.topic),
  side: data.cases.map((item) => item.side),
  metric: Object.keys(data.metrics),
  pair: Object.keys(data.pairs),
};
for (const [name, values] of Object.entries(options)) {
  form.elements[name].append(...[...new Set(values)].filter(Boolean).map((value) => new Option(value, value)));
}
form.addEventListener("input", () => {
  applyFilters();
  writeAddress();
});
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
document.addEventListener("click", explain);
window.addEventListener("hashchange", readAddress);
applyFilters();
readAddress();
