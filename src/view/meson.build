view_sources = files(
  'element_sink.c',
  'elements.c',
  'heat_map.c',
  'npy.c',
  'npy_data.c',
  'npy_header.c',
  'png.c',
  'stats.c',
  'txt.c',
  'txt_format.c',
  'txt_import.c',
  'txt_parse.c',
)
