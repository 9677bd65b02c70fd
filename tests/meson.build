catch2 = dependency('catch2', include_type: 'system')

# Optimising Catch2's macros would double the build time and speed up nothing that matters.
test_options = ['optimization=0', 'debug=false']
test_main = declare_dependency(
  link_with: static_library(
    'test_main',
    'support/main.cc',
    include_directories: root,
    dependencies: catch2,
    override_options: test_options,
  ),
  include_directories: root,
  dependencies: [catch2, threads, dl],
)

test_env = {
  'NCCL_SOCKET_IFNAME': 'lo',
  'BRAID_TEST_COMMAND': braid.full_path(),
  'BRAID_TEST_PLUGIN': meson.project_build_root() / 'libnccl-net.so',
}

subdir('bench')
subdir('nccl')
