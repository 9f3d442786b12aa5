// What is wrong with the model, and how it differs from the first. Each section returns its tile.

const OUTLIER_SIGMAS = 8;
const LARGEST_F16 = 65504;

function listed(tone, title, note, columns, items, first = 5) {
  if (!items.length) return [];
  return [make(`h3.${tone}`, title), note && make("p.muted", note), table(columns, items, first)];
}

function placeColumn(indexOf) {
  const cell = (tensor) => [
    makeName(
      "code",
      indexOf(tensor) === null ? pathOfPicture(tensor) : pathOfElement(tensor, indexOf(tensor)),
    ),
    needsDequantising(tensor) && make("span.muted", " with -o dequantize"),
  ];
  return model.isAligned ? [] : [{ title: "Where, in a mount", cell }];
}

function problemsOf(of) {
  const named = (text) => (before ? `${of.name}: ${text}` : text);
  return [
    ...of.problems,
    ...of.configs.filter(({ error }) => error).map(({ file, error }) => `${file}: ${error}`),
    ...of.lost.map((name) => `${name} is missing, or cannot be read`),
  ].map(named);
}

function showFindings() {
  const tensors = allTensors.filter((tensor) => tensor.change !== "removed");
  const problems = models.flatMap(problemsOf);
  const nonfinite = largestFirst(tensors.filter(hasNonfinite), (t) => t.nonfiniteAt !== null);
  const empty = tensors.filter(isEmpty);
  const huge = largestFirst(
    tensors.filter((t) => t.hasWeights && t.peak > LARGEST_F16),
    (t) => t.peak,
  );
  const outliers = largestFirst(
    tensors.filter((t) => t.sigmas >= OUTLIER_SIGMAS),
    (t) => t.sigmas,
  );
  const unread = tensors.filter((tensor) => !tensor.isMeasured);
  const refusals = models.filter(({ refusal }) => refusal);
  const shape = { title: "Shape", kind: ".tight", cell: shapeText };
  const those = (list) => counted(list.length, "tensor");
  const isSound = !problems.length && !nonfinite.length && !empty.length;

  const content = make(
    "div",
    isSound && make("p.good", "No damage, no NaN or Inf, and no weight that is all zeros."),
    listed(
      "bad",
      counted(problems.length, "problem"),
      null,
      [{ title: "Problem", cell: (text) => text }],
      problems,
    ),
    listed(
      "bad",
      `NaN or Inf in ${those(nonfinite)}`,
      null,
      [
        NAME_COLUMN,
        { title: "Count", kind: ".tight", cell: (t) => `${nonfiniteText(t)} of ${whole(t.count)}` },
        ...placeColumn((t) => t.nonfiniteAt),
      ],
      nonfinite,
    ),
    listed(
      "warn",
      `Only zeros in ${those(empty)}`,
      model.adapter &&
        "A factor of zeros changes nothing, as in an adapter that was never trained.",
      [NAME_COLUMN, shape],
      empty,
    ),
    listed(
      "warn",
      `Values too large for F16 in ${those(huge)}`,
      null,
      [NAME_COLUMN, { title: "Largest", kind: ".tight", cell: (t) => real(t.peak) }],
      huge,
    ),
    refusals.map(({ name, refusal }) =>
      make("p.warn", `The quantised weights of ${name} were not decoded: ${refusal}`),
    ),
    listed(
      "warn",
      `${those(unread)} not checked, since stfs cannot decode them`,
      null,
      [NAME_COLUMN, { title: "Dtype", cell: (t) => t.dtype }],
      unread,
    ),
    listed(
      "muted",
      `Outliers beyond ${OUTLIER_SIGMAS} σ in ${those(outliers)}`,
      "Trained models have many. They make a tensor harder to quantise.",
      [
        NAME_COLUMN,
        { title: "Distance", kind: ".number", cell: (t) => sigmas(t.sigmas) },
        { title: "Value", kind: ".number", cell: (t) => real(t.furthest) },
        ...placeColumn((t) => t.outlierAt),
      ],
      outliers,
    ),
    model.notices.map((notice) => make("p.muted", notice)),
  );
  byId("findings").append(content);
  if (!isSound) byId("layers").before(byId("findings"));

  const worst = outliers.length ? `furthest outlier: ${sigmas(outliers[0].sigmas)}` : "no outliers";
  if (nonfinite.length) return tile("Health", "NaN or Inf", `in ${those(nonfinite)}`, "bad");
  if (problems.length) return tile("Health", counted(problems.length, "problem"), worst, "bad");
  if (empty.length) return tile("Health", "All zeros", `in ${those(empty)}`, "warn");
  if (unread.length || model.refusal) return tile("Health", "Partly checked", worst, "warn");
  return tile("Health", "No faults", worst, "good");
}

// Each is [name, before, after].
function changedSettings() {
  const sharedFiles = ({ file }) =>
    !model.isAligned || models.every((of) => of.sheets.some((sheet) => sheet.file === file));
  const read = (of) =>
    new Map(
      of.sheets
        .filter(sharedFiles)
        .flatMap(({ file, entries }) =>
          entries.map((entry) => [`${file}: ${entry[0]}`, entryText(entry)]),
        ),
    );
  const [old, now] = [read(before), read(model)];
  const unseen = new Set(measures.changedKeys.map((key) => `Metadata: ${key}`));
  return [...new Set([...old.keys(), ...now.keys()])]
    .map((key) => [key, old.get(key), now.get(key)])
    .filter(([key, from, to]) => from !== to || unseen.has(key));
}

function showChanges() {
  const kinds = groupBy(allTensors, (tensor) => tensor.change);
  const of = (kind) => kinds.get(kind) ?? [];
  const changed = largestFirst(of("changed"), (tensor) => tensor.relative ?? 1e308);
  const others = ["added", "removed", "reshaped", "moved", "retyped", "unknown"].flatMap(of);
  const settings = changedSettings();
  const counts = ["changed", "added", "removed", "reshaped", "moved", "retyped", "unknown", "same"]
    .filter((kind) => of(kind).length)
    .map((kind) => `${whole(of(kind).length)} ${kind === "same" ? "the same" : kind}`);
  const brief = (text) => (text?.length > 200 ? `${text.slice(0, 200)}…` : (text ?? "–"));
  const detailOf = ({ was, ...tensor }) =>
    tensor.change === "moved"
      ? `from ${was.name}`
      : arrow(was && `${was.dtype} ${shapeText(was)}`, `${tensor.dtype} ${shapeText(tensor)}`);

  byId("changes").hidden = false;
  const content = make(
    "div",
    make("p", `Tensors: ${counts.join(", ") || "none"}.`),
    model.isAligned &&
      make("p.muted", "Both are in llama.cpp's layout, under transformers' names."),
    listed(
      "muted",
      "Largest changes",
      null,
      [
        NAME_COLUMN,
        { title: "Relative L2", kind: ".number", cell: (t) => percent(t.relative) },
        { title: "Largest change", kind: ".number", cell: (t) => real(t.gap) },
        { title: "Cosine", kind: ".number", cell: (t) => real(t.cosine, 7) },
      ],
      changed,
    ),
    listed(
      "muted",
      "Names, shapes and dtypes",
      null,
      [
        NAME_COLUMN,
        { title: "Change", kind: ".tight", cell: (t) => t.change },
        { title: "", cell: detailOf },
      ],
      others,
    ),
    listed(
      "muted",
      "Config and metadata",
      null,
      [
        { title: "Setting", cell: ([key]) => make("span.name", key) },
        { title: "Before", cell: ([, from]) => brief(from) },
        { title: "After", cell: ([, , to]) => brief(to) },
      ],
      settings,
    ),
  );
  byId("changes").append(content);

  const differing = changed.length + others.length;
  const sizes = changed.map((tensor) => tensor.relative).filter((relative) => relative != null);
  const note = sizes.length
    ? `median ${percent(sizes[sizes.length >> 1])}, at most ${percent(sizes[0])}`
    : `and ${counted(settings.length, "setting")}`;
  return tile("Changed", differing ? counted(differing, "tensor") : "No tensor", note);
}
