store_sources = files(
  'blocks.c',
  'intent.c',
  'lock.c',
  'record.c',
  'replay.c',
  'stage.c',
  'swap.c',
)
