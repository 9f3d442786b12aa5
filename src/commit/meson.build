commit_sources = files(
  'commit.c',
  'in_place.c',
  'new_folder.c',
  'output.c',
  'output_companions.c',
  'pack.c',
  'patches.c',
  'unpack.c',
)
