numeric_support = static_library('numeric_support', 'support.c', dependencies: [tensor_layer, check])
foreach name, libraries : {
  'ggml': [tensor_layer],
  'convert': [tensor_layer],
  'encoding': [tensor_layer],
  'losses': [tensor_layer],
  'measure': [tensor_layer],
  'merges': [tensor_layer],
  'operations': [tensor_layer],
  'scaled': [tensor_layer],
  'summaries': [view_layer, dependency('libpng')],
}
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    link_whole: numeric_support,
    dependencies: libraries + [check],
  )
  test(name, program, suite: 'numeric', timeout: 300)
  if name == 'merges'
    test('merges-without-fma', program, env: {'GLIBC_TUNABLES': 'glibc.cpu.hwcaps=-FMA'})
  endif
endforeach
