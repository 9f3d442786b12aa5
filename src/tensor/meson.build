tensor_sources = files(
  'dtype.c',
  'spec.c',
)
