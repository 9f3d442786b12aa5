adapter_sources = files(
  'config.c',
  'fields.c',
  'names.c',
  'scale.c',
)
