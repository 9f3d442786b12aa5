adapter_sources = files(
  'config.c',
  'extras.c',
  'scale.c',
)
