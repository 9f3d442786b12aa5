foreach name, libraries : {
  'convert': [tensor_layer],
  'losses': [tensor_layer],
  'measure': [tensor_layer],
  'merges': [tensor_layer],
  'scaled': [tensor_layer],
  'summaries': [view_layer, dependency('libpng')],
}
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    'support.c',
    dependencies: libraries + [check],
  )
  test(name, program, timeout: 300)
endforeach
