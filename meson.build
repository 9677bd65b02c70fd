project(
  'braid',
  version: run_command('plugin/version/describe', check: true).stdout().strip(),
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2', 'b_lundef=false'],
)

if not add_languages('cpp', required: false, native: false)
  error(
    'Building Braid needs GCC 12 or later, and the libraries in tools/setup/packages.txt.',
    'Install them, or install the wheel, .deb, .rpm or tarball, which need no compiler.',
  )
endif
cpp = meson.get_compiler('cpp')
# Without the commit, which would have each one compile everything again. plugin/version has that.
release_macro = '-DBRAID_VERSION="@0@"'.format(meson.project_version().split('+')[0])
add_project_arguments(release_macro, '-Wno-missing-field-initializers', language: 'cpp')
root = include_directories('.')
threads = dependency('threads')
dl = cpp.find_library('dl', required: false)

# A wheel's only way to the environment's root is datadir. There the plugin has a folder of its own, so that
# naming it in LD_LIBRARY_PATH changes no other library.
plugin_folder = get_option('wheel') ? get_option('datadir') / 'libexec/braid' : get_option('libdir')
share_folder = get_option('wheel') ? get_option('datadir') / 'share' : get_option('datadir')

plugin_part = {'include_directories': root, 'gnu_symbol_visibility': 'inlineshidden', 'pic': true}
subdir('plugin/version')
subdir('plugin/base')
subdir('plugin/codec')
subdir('tuner')
subdir('plugin/env')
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
  link_args: ['-Wl,-soname,' + plugin_soname, plugin_link_args],
  link_depends: plugin_exports,
  dependencies: [threads, dl],
)
# Installed under a name that NCCL opens only when it is asked to.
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
env_plugin = shared_module(
  'nccl-env-braid',
  'plugin/abi/env_loader.cc',
  include_directories: root,
  link_args: ['-Wl,-soname,libnccl-env-braid.so', plugin_link_args],
  link_depends: plugin_exports,
  dependencies: dl,
  install: true,
  install_dir: plugin_folder,
)
braid = executable('braid', braid_sources, dependencies: braid_dependencies, override_options: unoptimized, install: true)
subdir('tools/packaging')

catch2 = dependency('catch2', include_type: 'system', required: get_option('tests'))
if catch2.found()
  subdir('tests')
endif
