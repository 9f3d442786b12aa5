project(
  'stfs',
  'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DSTFS_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    # Callbacks have fixed signatures, and an initializer leaves the rest zero on purpose.
    '-Wno-unused-parameter',
    '-Wno-missing-field-initializers',
    '-fstack-protector-strong',
    # Merged values must not depend on whether the processor can fuse a product with a sum.
    '-ffp-contract=off',
  ),
  language: 'c',
)

subdir('src')
stfs = executable(
  'stfs',
  'src/cli/main.c',
  dependencies: cli_layer,
  # Otherwise the linker would pick one of two functions of the same name, and say nothing.
  link_whole: layer_libraries,
  link_depends: layer_checks,
  install: true,
)
subdir('scripts/packaging')

check = dependency('check', required: false)
if check.found()
  subdir('tests/unit')
  subdir('tests/numeric')
  subdir('tests/fuzz')
endif
