edit_sources = files(
  'cast.c',
  'cast_harm.c',
  'cast_report.c',
  'choice.c',
  'config_follow.c',
  'copies.c',
  'files.c',
  'kept_change.c',
  'lending.c',
  'metadata.c',
  'other_models.c',
  'rework.c',
)
