commit_sources = files(
  'commit.c',
  'copy.c',
  'fill.c',
  'in_place.c',
  'new_folder.c',
  'new_output.c',
  'output.c',
  'output_companions.c',
  'pack.c',
  'patches.c',
  'translated.c',
  'unpack.c',
)
