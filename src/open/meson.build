open_sources = files(
  'arguments.c',
  'cut_off.c',
  'damage.c',
  'nearby.c',
  'original.c',
  'other_name.c',
  'other_stages.c',
  'setup.c',
  'stage_note.c',
  'stage_owner.c',
)
