# Everything in src/base/sys.h. support/seam.c takes these calls.
seam = [
  'realloc', 'calloc', 'open', 'stat', 'fstat', 'pread', 'pwrite', 'copy_range', 'clone_range',
  'ftruncate', 'fsync', 'fchmod', 'fchown', 'fsetxattr', 'set_mtime', 'mkdir', 'link', 'symlink',
  'rename', 'remove', 'boot_id',
]
wraps = []
foreach name : seam
  wraps += '-Wl,--wrap=sys_' + name
endforeach

test_dependencies = [commit_layer, cjson, check]
test_support = static_library(
  'test_support',
  'support/actions.c',
  'support/crash.c',
  'support/format_1.c',
  'support/harness.c',
  'support/loader.c',
  'support/models.c',
  'support/oracle.c',
  'support/scenarios.c',
  'support/seam.c',
  'support/snapshot.c',
  'support/tape.c',
  'support/trial.c',
  'support/verdict.c',
  dependencies: test_dependencies,
)

# The longest first.
foreach name : [
  'power_loss',
  'commit_faults',
  'recovery_faults',
  'action_faults',
  'switch',
  'content',
  'overlay',
  'blocks',
  'format_1',
  'format_2',
  'header',
  'index',
  'journal',
  'json',
  'killed',
  'names',
  'record',
  'request',
]
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    link_whole: test_support,
    link_args: wraps,
    dependencies: [test_dependencies, name == 'request' ? control_layer : []],
  )
  test(name, program, timeout: 600)
endforeach
