threads = dependency('threads')
cjson = dependency('libcjson')
xxhash = dependency('libxxhash', version: '>= 0.8')
libmount = dependency('mount')
pcre2 = dependency('libpcre2-8', version: '>= 10.32')
libpng = dependency('libpng')
zlib = dependency('zlib')
libm = cc.find_library('m', required: false)
libdl = cc.find_library('dl', required: false)
libfuse = dependency('fuse3', version: '>= 3.10')

fuse_flags = []
if libfuse.version().version_compare('>= 3.12')
  fuse_flags += '-DHAVE_FUSE_LOOP_CFG'
endif
if libfuse.version().version_compare('>= 3.14')
  fuse_flags += '-DHAVE_FUSE_CUSTOM_IO'
endif

# A square root that need not set errno becomes vector code.
layer_flags = {'fuse': fuse_flags, 'tensor': ['-fno-math-errno']}

# From the bottom up: each layer, the layers that it may use, and the libraries that only it sees.
layers = [
  ['base', [], [cjson, libmount, pcre2, xxhash]],
  ['tensor', ['base'], []],
  ['arch', ['tensor'], []],
  ['stage', ['base'], []],
  ['expr', ['tensor', 'stage'], []],
  ['model', ['expr'], []],
  ['quant', ['model', 'arch'], []],
  ['vocab', ['model', 'arch'], []],
  ['format', ['quant'], [zlib]],
  ['adapter', ['format'], []],
  ['listing', ['format'], []],
  ['swap', ['format'], []],
  ['draft', ['format'], []],
  ['report', ['draft', 'listing', 'adapter'], []],
  ['journal', ['draft'], []],
  ['plan', ['draft'], []],
  ['open', ['journal', 'swap'], []],
  ['workspace', ['open', 'plan'], []],
  ['edit', ['workspace'], []],
  ['layout', ['plan'], []],
  ['review', ['edit', 'layout', 'adapter'], []],
  ['merge', ['edit', 'adapter'], []],
  ['parts', ['merge'], []],
  ['family', ['merge', 'layout', 'vocab'], []],
  ['commit', ['review', 'family'], []],
  ['lora', ['commit', 'merge'], [libdl]],
  ['view', ['tensor'], [libpng]],
  ['calc', ['merge', 'view'], []],
  ['ops', ['calc', 'commit', 'listing', 'merge', 'parts'], []],
  ['control', ['ops'], []],
  ['vfs', ['commit', 'view', 'report'], []],
  ['fuse', ['vfs'], [libfuse]],
  ['cli', ['control', 'fuse', 'lora'], []],
]

source_root = include_directories('.')
shell = find_program('sh')
check_layer = [shell, files('../scripts/lib/check-layer.sh')]
check_circles = files('../scripts/lib/check-circles.sh')
reach = {}
layer_checks = []
layer_libraries = []
foreach layer : layers
  name = layer[0]
  below = [threads, libm]
  allowed = [name]
  foreach lower : layer[1]
    below += get_variable(lower + '_layer')
    foreach reached : reach[lower]
      allowed += reached in allowed ? [] : reached
    endforeach
  endforeach
  reach += {name: allowed}

  subdir(name)
  sources = get_variable(name + '_sources')
  library = static_library(
    name,
    sources,
    c_args: layer_flags.get(name, []),
    dependencies: below + layer[2],
  )
  layer_libraries += library
  # Whenever the layer is built anew, which a changed header causes too.
  layer_checks += custom_target(
    name + '-includes',
    output: name + '-includes.checked',
    command: [check_layer, meson.current_source_dir() / name, allowed],
    depends: library,
    capture: true,
  )
  test(name + '-circles', shell, args: [check_circles, library])
  set_variable(
    name + '_layer',
    declare_dependency(link_with: library, dependencies: below, include_directories: source_root),
  )
endforeach
