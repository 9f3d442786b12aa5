commit_sources = files(
  'commit.c',
  'layout.c',
  'layout_file.c',
  'output.c',
  'pack.c',
  'review.c',
  'unpack.c',
)
