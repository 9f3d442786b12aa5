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

test_dependencies = [ops_layer, cjson, check]
test_support = static_library(
  'test_support',
  'support/actions.c',
  'support/crash.c',
  'support/format_1.c',
  'support/gguf_loader.c',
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

# These take the longest, so they start first.
sweeps = {
  'commit_faults': 'faults',
  'power_loss': 'power-loss',
  'recovery_faults': 'faults',
  'switch': 'power-loss',
  'action_faults': 'faults',
}
foreach name : sweeps.keys() + [
  'content',
  'expr',
  'overlay',
  'blocks',
  'cache',
  'format_1',
  'format_2',
  'gate',
  'header',
  'index',
  'journal',
  'json',
  'killed',
  'names',
  'pool',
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
  test(
    name,
    program,
    timeout: 600,
    suite: sweeps.get(name, []),
    priority: name in sweeps ? 1 : 0,
  )
endforeach
