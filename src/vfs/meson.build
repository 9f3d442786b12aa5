vfs_sources = files(
  'handles.c',
  'raw.c',
  'snapshot.c',
  'vfs.c',
  'view_edits.c',
  'view_import.c',
  'view_inodes.c',
  'view_model.c',
  'view_names.c',
  'view_tensor.c',
)
