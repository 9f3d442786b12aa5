commit_sources = files(
  'commit.c',
  'in_place.c',
  'layout.c',
  'layout_file.c',
  'layout_index.c',
  'layout_metadata.c',
  'output.c',
  'pack.c',
  'patches.c',
  'review.c',
  'unpack.c',
)
