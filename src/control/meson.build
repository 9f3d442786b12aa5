control_sources = files(
  'changes.c',
  'client.c',
  'fields.c',
  'live_model.c',
  'merge.c',
  'positional.c',
  'request.c',
  'results.c',
  'server.c',
  'status.c',
  'surgery.c',
  'wire.c',
)
