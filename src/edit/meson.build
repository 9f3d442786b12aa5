edit_sources = files(
  'cast.c',
  'cast_harm.c',
  'cast_report.c',
  'choice.c',
  'config_follow.c',
  'kept_change.c',
)
