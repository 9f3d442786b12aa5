workspace_sources = files(
  'command.c',
  'directory.c',
  'files.c',
  'folder.c',
  'intake.c',
  'open.c',
  'readers.c',
  'restage.c',
  'scratch.c',
  'steps.c',
  'workspace.c',
  'writes.c',
)
