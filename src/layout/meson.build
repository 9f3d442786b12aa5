layout_sources = files(
  'file.c',
  'index.c',
  'layout.c',
  'metadata.c',
)
