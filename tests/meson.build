# Optimising Catch2's macros would double the build time and speed up nothing that matters.
test_options = ['optimization=0', 'debug=false']
test_main = declare_dependency(
  link_with: static_library(
    'test_main',
    'fixtures/support/main.cc',
    include_directories: root,
    dependencies: catch2,
    override_options: test_options + ['b_sanitize=none'],
  ),
  include_directories: root,
  dependencies: [catch2, threads, dl],
)

# For tests that drive the built library.
plugin_test = declare_dependency(
  link_with: static_library(
    'plugin_test',
    'fixtures/support/child.cc', 'fixtures/support/comm.cc', 'fixtures/support/plugin.cc',
    include_directories: root,
    override_options: ['optimization=1'],
  ),
  dependencies: test_main,
)
plugin_test_options = {'depends': plugin, 'timeout': 600}

test_env = {
  'NCCL_SOCKET_IFNAME': 'lo',
  'NCCL_BRAID_TRANSPORT': 'socket',  # never a real adapter of this machine
  'BRAID_TEST_COMMAND': braid.full_path(),
  'BRAID_TEST_PLUGIN': plugin.full_path(),
}

subdir('fixtures/strict_verbs')
subdir('plugin/unit')
subdir('plugin/codec')
subdir('plugin/env')
subdir('plugin/protocol')
subdir('plugin/simulation')
subdir('plugin/conformance')
subdir('plugin/socket')
subdir('plugin/rdma')
subdir('plugin/collnet')
subdir('plugin/tuner')
subdir('tools/bench')
subdir('tools/capture')
subdir('tools/doctor')
subdir('tools/help')
subdir('tools/results')
subdir('tools/ab')
subdir('tools/terminal')
subdir('fuzz')
subdir('plugin/recorder')
subdir('system/alerts')
subdir('system/nccl')
subdir('plugin/ofi')
subdir('system/faults')
subdir('system/gpu_check')
if meson.can_run_host_binaries()
  subdir('system/install')
  subdir('system/recipes')
endif
subdir('fixtures/lab')
