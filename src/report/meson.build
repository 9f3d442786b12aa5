report_page = custom_target(
  'report-page',
  input: 'page/report.html',
  output: 'page.c',
  command: [shell, files('../../scripts/lib/embed-page.sh'), '@INPUT@'],
  capture: true,
  depend_files: files(
    'page/data.js',
    'page/elements.js',
    'page/findings.js',
    'page/grid.js',
    'page/main.js',
    'page/overview.js',
    'page/report.css',
    'page/tensors.js',
  ),
)
report_sources = [report_page] + files('measures.c', 'outline.c', 'report.c', 'subject.c')
