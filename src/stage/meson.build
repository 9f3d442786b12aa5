stage_sources = files(
  'blocks.c',
  'lock.c',
  'replay.c',
  'stage.c',
  'stage_list.c',
  'staged_file.c',
  'staged_state.c',
  'staged_store.c',
)
