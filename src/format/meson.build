format_sources = files(
  'entry.c',
  'folder.c',
  'index_read.c',
  'index_write.c',
  'metadata.c',
  'open.c',
  'safetensors_read.c',
  'safetensors_write.c',
  'sniff.c',
  'source.c',
)
