ops_sources = files(
  'discard.c',
  'discard_files.c',
  'exit.c',
  'rename.c',
  'set.c',
  'status/changes.c',
  'status/report.c',
  'template.c',
  'undo.c',
)
