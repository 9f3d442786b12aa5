lora_sources = files(
  'inputs.c',
  'lapack.c',
  'layer.c',
  'names.c',
  'plan.c',
  'planning.c',
  'save.c',
  'settings.c',
  'terms.c',
  'wholes.c',
)
