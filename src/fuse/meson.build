fuse_sources = files(
  'compat.c',
  'operations.c',
  'session.c',
  'splice.c',
)
