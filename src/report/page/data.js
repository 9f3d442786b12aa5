// Reading what outline.c, measures.c and report.c wrote.

const outline = JSON.parse(byId("outline").textContent);
const measures = JSON.parse(byId("measures").textContent);

function readTensor([name, dtype, shape, bytes, isDecoded, path], measured) {
  const count = shape.reduce((product, length) => product * length, 1);
  const [min, max, mean, std, kurtosis, p1, median, p99, low, high, zeros, nan, inf, bulk, all] =
    measured ?? [];
  const hasWeights = isDecoded || !/^(BOOL|[IUC]\d+)$/.test(dtype);
  return {
    name,
    dtype,
    shape,
    bytes,
    isDecoded,
    count,
    path: path ?? name,
    isMeasured: measured !== null,
    isMatrix: shape.filter((length) => length > 1).length > 1 && !name.endsWith("bias"),
    min,
    max,
    mean,
    std,
    kurtosis,
    p1,
    median,
    p99,
    low,
    high,
    zeros,
    nan,
    inf,
    bulk,
    all,
    peak: min == null ? null : Math.max(-min, max),
    furthest: max - mean < mean - min ? min : max,
    sigmas: std > 0 && hasWeights ? Math.max(max - mean, mean - min) / std : null,
    nonfinite: measured ? nan + inf : 0,
    hasWeights,
    outlierAt: null,
    nonfiniteAt: null,
    // These are for a comparison.
    change: null,
    was: null,
    relative: null,
    gap: null,
    cosine: null,
  };
}

function readModel(model, measured) {
  const tensors = model.tensors.map((tensor, i) => readTensor(tensor, measured.tensors[i]));
  for (const [position, index] of measured.outliers) tensors[position].outlierAt = index;
  for (const [position, index] of measured.nonfinite) tensors[position].nonfiniteAt = index;
  const files = [...model.configs, { file: "Metadata", entries: model.metadata }];
  return {
    ...model,
    tensors,
    sheets: files.filter(({ entries }) => entries.length),
    refusal: measured.refusal,
    parameters: sum(tensors, (tensor) => tensor.count),
    bytes: sum(tensors, (tensor) => tensor.bytes),
  };
}

// Gives each tensor of `after` its change, and returns those that only `before` has.
function applyChanges(before, after, changes) {
  const named = (model) => new Map(model.tensors.map((tensor) => [tensor.name, tensor]));
  const [old, now] = [named(before), named(after)];
  for (const tensor of after.tensors) {
    tensor.was = old.get(tensor.name) ?? null;
    tensor.change = tensor.was?.dtype === tensor.dtype ? "same" : "retyped";
  }
  for (const name of changes.added) Object.assign(now.get(name), { change: "added", was: null });
  for (const [from, to] of changes.moved)
    Object.assign(now.get(to), { change: "moved", was: old.get(from) });
  for (const [name, change, relative, gap, cosine] of changes.differing)
    Object.assign(now.get(name), { change, relative, gap, cosine });
  const unknown = new Set(changes.unknown);
  for (const tensor of after.tensors) if (unknown.has(tensor.name)) tensor.change = "unknown";
  return changes.removed
    .filter((name) => !unknown.has(name))
    .map((name) => ({ ...old.get(name), change: "removed" }));
}

const models = outline.models.map((model, i) => readModel(model, measures.models[i]));
// Of two models, the page is about the second, and about how it differs from the first.
const model = models.at(-1);
const before = models.length > 1 ? models[0] : null;
const removed = before ? applyChanges(before, model, measures.changes) : [];
const allTensors = sortedByText([...model.tensors, ...removed], (tensor) => tensor.name);

const hasNonfinite = (tensor) => tensor.nonfinite > 0 && tensor.change !== "removed";
// A vector of zeros is usual, and so is a bias of any shape.
const isEmpty = (t) =>
  t.isMatrix && t.hasWeights && t.zeros > 0 && t.zeros === t.count && t.change !== "removed";

// What the grid can be coloured by. Several tensors count as their largest, unless they add up.
const MEASURES = [
  ...(before
    ? [
        { key: "relative", title: "Change (relative L2)", of: (t) => t.relative, format: percent },
        { key: "gap", title: "Largest change of a value", of: (t) => t.gap, format: real },
        {
          key: "cosine",
          title: "Change of direction (1 − cosine)",
          of: (t) => (t.cosine == null ? null : 1 - t.cosine),
          format: real,
        },
      ].map((measure) => ({ ...measure, isChange: true }))
    : []),
  { key: "sigmas", title: "Furthest outlier", of: (t) => t.sigmas, format: sigmas },
  { key: "std", title: "Standard deviation", of: (t) => t.std, format: real },
  { key: "peak", title: "Largest magnitude", of: (t) => t.peak, format: real },
  {
    key: "kurtosis",
    title: "Kurtosis (heavy tails)",
    of: (t) => t.kurtosis,
    format: real,
    blank: "light tails",
  },
  { key: "zeros", title: "Share of zeros", of: (t) => t.zeros / t.count || 0, format: percent },
  { key: "count", title: "Parameters", of: (t) => t.count, format: amount, addsUp: true },
  {
    key: "bits",
    title: "Bits per parameter",
    of: (t) => (8 * t.bytes) / t.count || 0,
    format: real,
  },
];

const pathOfPicture = (tensor) => `.as/png/${tensor.path}.png`;

// The file in a mount that holds just the element with this index.
function pathOfElement(tensor, index) {
  const place = [];
  for (const length of [...tensor.shape].reverse()) {
    place.unshift(index % length);
    index = Math.floor(index / length);
  }
  return `.as/txt/${tensor.path}${place.length ? "@" : ""}${place.join(",")}.txt`;
}
