fuse_sources = files(
  'attach.c',
  'compat.c',
  'linger.c',
  'notify.c',
  'operations.c',
  'passthrough.c',
  'session.c',
  'splice.c',
)
