fuse_sources = files(
  'compat.c',
  'notify.c',
  'operations.c',
  'session.c',
  'splice.c',
)
