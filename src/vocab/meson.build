vocab_sources = files(
  'added.c',
  'entries.c',
  'fast.c',
  'files.c',
  'from_gguf.c',
  'pieces.c',
  'plain.c',
  'special.c',
  'splittings.c',
  'steps.c',
  'templates.c',
  'to_gguf.c',
)
