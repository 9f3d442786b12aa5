calc_sources = files(
  'array.c',
  'calc.c',
  'evaluate.c',
  'harm.c',
  'results.c',
  'subjects.c',
  'syntax.c',
  'variable.c',
)
