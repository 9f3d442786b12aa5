arch_sources = files(
  'adapter_fields.c',
  'adapter_names.c',
  'architectures.c',
  'components.c',
  'config.c',
  'config_dtype.c',
  'keys.c',
  'module_patterns.c',
  'names.c',
  'patterns.c',
  'tie_config.c',
  'tokenizer.c',
)
