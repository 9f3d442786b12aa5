journal_sources = files(
  'format_1.c',
  'format_1_rules.c',
  'format_2.c',
  'head.c',
  'journal.c',
  'numbered.c',
  'resume.c',
  'words.c',
)
