journal_sources = files(
  'format_2.c',
  'head.c',
  'journal.c',
  'numbered.c',
  'resume.c',
  'v1/opening.c',
  'v1/reader.c',
  'v1/rules.c',
  'words.c',
)
