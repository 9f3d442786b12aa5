vfs_sources = files(
  'handles.c',
  'names.c',
)
