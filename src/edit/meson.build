edit_sources = files(
  'cast.c',
  'cast_harm.c',
  'cast_report.c',
  'choice.c',
  'config_follow.c',
  'files.c',
  'kept_change.c',
  'metadata.c',
  'rework.c',
)
