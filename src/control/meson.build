control_sources = files(
  'client.c',
  'convert.c',
  'fields.c',
  'live_model.c',
  'merge.c',
  'positional.c',
  'request.c',
  'results.c',
  'server.c',
  'surgery.c',
  'wire.c',
)
