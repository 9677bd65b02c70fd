# Optimising Catch2's macros would double the build time and speed up nothing that matters.
test_options = ['optimization=0', 'debug=false']
test_main = declare_dependency(
  link_with: static_library(
    'test_main',
    'support/main.cc',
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
    'support/child.cc', 'support/comm.cc', 'support/plugin.cc',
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

subdir('strict_verbs')
subdir('unit')
subdir('protocol')
subdir('simulation')
subdir('conformance')
subdir('socket')
subdir('rdma')
subdir('collnet')
subdir('tuner')
subdir('bench')
subdir('doctor')
subdir('results')
subdir('ab')
subdir('terminal')
subdir('fuzz')
subdir('recorder')
subdir('nccl')
subdir('ofi')
subdir('faults')
subdir('gpu_check')
if meson.can_run_host_binaries()
  subdir('install')
endif
subdir('lab')
