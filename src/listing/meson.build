listing_sources = files(
  'differences_json.c',
  'differences_text.c',
  'findings.c',
  'fold.c',
  'inventory.c',
  'inventory_json.c',
  'inventory_table.c',
  'moves.c',
  'rows.c',
  'table.c',
)
