review_sources = files(
  'components.c',
  'config_dtype.c',
  'config_fit.c',
  'file_links.c',
  'files.c',
  'hold.c',
  'notes.c',
  'review.c',
  'salvage.c',
  'stacks.c',
  'state.c',
  'weight_links.c',
)
