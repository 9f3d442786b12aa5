fuse_sources = files(
  'compat.c',
  'linger.c',
  'notify.c',
  'operations.c',
  'passthrough.c',
  'session.c',
  'splice.c',
)
