# Every build compiles the harnesses, so that none falls behind the code. Only the one that
# scripts/fuzz configures has libFuzzer to link them with.
fuzz_support = static_library(
  'fuzz_support',
  'files.c',
  'harness.c',
  'importing.c',
  include_directories: source_root,
)
foreach name : [
  'adapter',
  'family',
  'gguf',
  'formula',
  'header',
  'index',
  'journal',
  'npy',
  'parts',
  'pickle',
  'quant',
  'selector',
  'text',
  'vocab',
  'zip',
]
  harness = static_library('fuzz_' + name, 'fuzz_' + name + '.c', include_directories: source_root)
  executable(
    'fuzz_' + name,
    link_whole: [harness, fuzz_support],
    link_with: layer_libraries,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
