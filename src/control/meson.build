control_sources = files(
  'client.c',
  'request.c',
  'server.c',
  'status.c',
  'wire.c',
)
