store_sources = files(
  'blocks.c',
  'intent.c',
  'lease.c',
  'lock.c',
  'record.c',
  'redo.c',
  'replay.c',
  'stage.c',
  'swap.c',
)
