swap_sources = files(
  'intent.c',
  'interim.c',
  'lease.c',
  'manifest.c',
  'overwrite.c',
  'redo.c',
  'swap.c',
  'swap_paths.c',
  'switch_link.c',
)
