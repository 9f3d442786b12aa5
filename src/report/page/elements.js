// Building the page. What comes from a model only ever becomes a text node or a tooltip.

const byId = (id) => document.getElementById(id);

// Control characters, and those that change the order in which text shows, are spelled out.
const visible = (text) =>
  String(text).replace(
    /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b-\u200f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

// `kind` is a tag with its classes, as in "td.number". Children that are null or false are left out.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child != null && child !== false) element.append(visible(child));
  }
  return element;
}

// A long name is broken after a dot or a slash.
const makeName = (kind, name) =>
  make(
    kind,
    name.split(/(?<=[./])/).map((part) => [part, make("wbr")]),
  );

const fill = (element, ...children) => element.replaceChildren(...make("div", children).childNodes);

function button(kind, label, onclick) {
  return Object.assign(make(kind, label), { onclick });
}

const facts = (pairs) =>
  pairs.filter(([, value]) => value).map(([term, value]) => [make("dt", term), make("dd", value)]);

// A column has a `title`, the `cell` of an item, and perhaps its `kind` and a `heading` of its own.
// Rows are made only as they are asked for, so that a list of any length is quick.
function table(columns, items, first) {
  const body = make("tbody");
  const more = button("button.more", "", () => extend(Math.max(50, body.children.length)));
  function extend(count) {
    const shown = body.children.length;
    for (const item of items.slice(shown, shown + count))
      body.append(
        make(
          "tr",
          columns.map(({ kind, cell }) => make(`td${kind ?? ""}`, cell(item))),
        ),
      );
    more.textContent = `Show more (${whole(items.length - body.children.length)} left)`;
    more.hidden = body.children.length === items.length;
  }
  extend(first);
  const headings = columns.map(
    ({ title, kind, heading }) => heading ?? make(`th${kind ?? ""}`, title),
  );
  return make("div.scroll", make("table", make("thead", make("tr", headings)), body), more);
}

const groupedDigits = new Intl.NumberFormat("en");
const whole = (number) => groupedDigits.format(number);
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

function real(number, digits = 3) {
  if (number == null || Number.isNaN(number)) return "–";
  const size = Math.abs(number);
  if (size !== 0 && (size < 1e-3 || size >= 1e6)) return number.toExponential(digits - 1);
  return String(Number(number.toPrecision(digits)));
}

function scaled(number, step, units) {
  let unit = 0;
  for (; number >= 999.5 && unit + 1 < units.length; unit++) number /= step;
  return `${real(number)}${units[unit]}`;
}

const amount = (number) => scaled(number, 1000, ["", "K", "M", "B", "T"]);
const size = (bytes) => scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
const percent = (share) => (share == null ? "–" : `${real(100 * share, share < 0.1 ? 2 : 3)}%`);
const sigmas = (distance) => (distance == null ? "–" : `${real(distance)} σ`);
const arrow = (from, to) => (from && to && from !== to ? `${from} → ${to}` : to || from);

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Texts are ordered with their numbers as numbers, so that layer 10 comes after layer 9.
function sortedByText(items, textOf) {
  return items
    .map((item) => [textOf(item).replace(/\d+/g, (digits) => digits.padStart(6, "0")), item])
    .sort(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0))
    .map(([, item]) => item);
}

const largestFirst = (items, of) =>
  [...items].sort((a, b) => (of(b) ?? -1e308) - (of(a) ?? -1e308));
