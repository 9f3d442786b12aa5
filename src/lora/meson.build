lora_sources = files(
  'inputs.c',
  'lapack.c',
  'layer.c',
  'names.c',
  'plan.c',
  'save.c',
  'settings.c',
)
