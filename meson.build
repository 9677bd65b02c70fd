project(
  'braid',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2', 'b_lundef=false'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-DBRAID_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow=local',
  '-Wno-missing-field-initializers',
  language: 'cpp',
)
root = include_directories('.')
threads = dependency('threads')
dl = cpp.find_library('dl', required: false)

subdir('tools')

# Declared here so that it lands at the top of the build folder.
braid = executable('braid', braid_sources, dependencies: braid_dependencies, install: true)

if get_option('tests')
  subdir('tests')
endif
