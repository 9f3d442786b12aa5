review_sources = files(
  'components.c',
  'config_fit.c',
  'file_links.c',
  'review.c',
  'stacks.c',
  'weight_links.c',
)
