listing_sources = files(
  'fold.c',
  'inventory.c',
  'inventory_json.c',
  'inventory_table.c',
  'moves.c',
  'rows.c',
  'table.c',
)
