control_sources = files(
  'client.c',
  'convert.c',
  'diff.c',
  'fields.c',
  'live_model.c',
  'request.c',
  'server.c',
  'unmount.c',
  'wire.c',
)
