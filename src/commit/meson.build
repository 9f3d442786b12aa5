commit_sources = files(
  'commit.c',
  'layout.c',
  'layout_file.c',
  'output.c',
  'plain.c',
  'plan.c',
  'plan_metadata.c',
  'review.c',
)
