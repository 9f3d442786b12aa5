arch_sources = files(
  'keys.c',
  'names.c',
  'patterns.c',
)
