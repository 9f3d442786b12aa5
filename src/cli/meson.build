cli_sources = files(
  'arguments.c',
  'commit.c',
  'daemon.c',
  'discard.c',
  'exit.c',
  'main.c',
  'mount.c',
  'options.c',
  'status.c',
  'suggest.c',
  'target.c',
  'umount.c',
)
