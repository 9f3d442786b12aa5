threads = dependency('threads')
cjson = dependency('libcjson')
xxhash = dependency('libxxhash', version: '>= 0.8')
libpng = dependency('libpng')
libm = cc.find_library('m', required: false)
libfuse = dependency('fuse3', version: '>= 3.10')

fuse_flags = []
if libfuse.version().version_compare('>= 3.12')
  fuse_flags += '-DHAVE_FUSE_LOOP_CFG'
endif
if libfuse.version().version_compare('>= 3.14')
  fuse_flags += '-DHAVE_FUSE_CUSTOM_IO'
endif

# From the bottom up: each layer, the layers that it may use, and the libraries that only it sees.
layers = [
  ['base', [], [cjson, xxhash]],
  ['tensor', ['base'], []],
  ['format', ['tensor'], []],
  ['store', ['base'], []],
  ['model', ['format', 'store'], []],
  ['control', ['model'], []],
  ['view', ['tensor'], [libpng]],
  ['vfs', ['model', 'view'], []],
  ['fuse', ['vfs'], [libfuse]],
]

source_root = include_directories('.')
foreach layer : layers
  name = layer[0]
  below = [threads, libm]
  foreach lower : layer[1]
    below += get_variable(lower + '_layer')
  endforeach
  subdir(name)
  library = static_library(
    name,
    get_variable(name + '_sources'),
    c_args: name == 'fuse' ? fuse_flags : [],
    dependencies: below + layer[2],
  )
  set_variable(
    name + '_layer',
    declare_dependency(link_with: library, dependencies: below, include_directories: source_root),
  )
endforeach

subdir('cli')
