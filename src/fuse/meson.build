fuse_sources = files(
  'compat.c',
  'linger.c',
  'notify.c',
  'operations.c',
  'session.c',
  'splice.c',
)
