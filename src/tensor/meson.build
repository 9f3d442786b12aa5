tensor_sources = files(
  'convert.c',
  'dtype.c',
  'float_format.c',
  'losses.c',
  'measure_distance.c',
  'measure_stats.c',
  'scan.c',
  'slice.c',
  'selector.c',
  'spec.c',
  'transpose.c',
  'vector_avx2.c',
)
