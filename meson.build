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
  '-Wno-missing-field-initializers',
  language: 'cpp',
)
root = include_directories('.')
threads = dependency('threads')
dl = cpp.find_library('dl', required: false)

# A wheel's only way to the environment's root is datadir. There the plugin has a folder of its own, so that
# naming it in LD_LIBRARY_PATH changes no other library.
plugin_folder = get_option('wheel') ? get_option('datadir') / 'libexec/braid' : get_option('libdir')
share_folder = get_option('wheel') ? get_option('datadir') / 'share' : get_option('datadir')

plugin_part = {'include_directories': root, 'gnu_symbol_visibility': 'inlineshidden', 'pic': true}
subdir('plugin/base')
subdir('plugin/codec')
subdir('tuner')
subdir('plugin/recorder')
subdir('plugin/core')
subdir('plugin/quorum')
subdir('plugin/collnet')
subdir('net_socket')
subdir('net_ib')
subdir('net_erdma')
subdir('plugin/abi')
subdir('tools')

# Declared here so that they land at the top of the build folder.
plugin = shared_module(
  'nccl-net',
  link_whole: abi,
  link_args: plugin_link_args,
  link_depends: plugin_exports,
  dependencies: [threads, dl],
)
# Installed under a name that NCCL opens only when NCCL_NET_PLUGIN=braid asks for it.
installed_plugin = custom_target(
  input: plugin,
  output: plugin_soname,
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: plugin_folder,
)
# An empty library that needs the one above, so that a job that names both loads one copy. A symbolic link
# would get neither into a wheel nor into ldconfig's cache.
tuner_link = custom_target(
  input: 'plugin/abi/empty.cc',
  output: 'libnccl-tuner-braid.so',
  command: link_empty + ['-Wl,-soname,libnccl-tuner-braid.so,-rpath,$ORIGIN,--no-as-needed', soname_stub],
  depends: installed_plugin,
  install: true,
  install_dir: plugin_folder,
)
braid = executable('braid', braid_sources, dependencies: braid_dependencies, override_options: unoptimized, install: true)
subdir('tools/packaging')

catch2 = dependency('catch2', include_type: 'system', required: get_option('tests'))
if catch2.found()
  subdir('tests')
endif
