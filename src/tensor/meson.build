tensor_sources = files(
  'convert.c',
  'dtype.c',
  'float_format.c',
  'spec.c',
  'vector_avx2.c',
)
