arch_sources = files(
  'config.c',
  'keys.c',
  'module_patterns.c',
  'names.c',
  'patterns.c',
  'token_count.c',
)
