model_sources = files(
  'compare.c',
  'content_hash.c',
  'metadata.c',
  'model.c',
  'moved.c',
  'moved_along.c',
  'moved_pair.c',
  'quantised.c',
  'tensor.c',
  'typed.c',
  'value.c',
)
