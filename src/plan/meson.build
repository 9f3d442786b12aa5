plan_sources = files(
  'component_model.c',
  'files.c',
  'metadata.c',
  'of_draft.c',
  'of_source.c',
  'plan.c',
  'tree_copy.c',
)
