bytes_sources = files(
  'bytes.c',
  'cast.c',
  'copy.c',
  'layer.c',
  'layer_state.c',
  'layer_store.c',
  'overlay.c',
  'overlay_tidy.c',
  'overlay_write.c',
  'source_tensor.c',
  'text.c',
  'user_file.c',
)
