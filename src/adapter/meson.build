adapter_sources = files(
  'config.c',
  'scale.c',
)
