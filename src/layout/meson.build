layout_sources = files(
  'file.c',
  'hashes.c',
  'index.c',
  'layout.c',
  'metadata.c',
  'model.c',
)
