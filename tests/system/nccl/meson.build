wrapper_plugin = shared_module(
  'wrapper_plugin',
  'wrapper_plugin.cc',
  include_directories: root,
  dependencies: dl,
  override_options: test_options,
)

nccl_tests = executable(
  'nccl_tests',
  'as_is_test.cc',
  'collectives_test.cc',
  'collnet_test.cc',
  'common_test.cc',
  'data_test.cc',
  'failures_test.cc',
  'fusion_test.cc',
  'rdma_test.cc',
  'slow_network_test.cc',
  'step_test.cc',
  'tuner_test.cc',
  link_with: base,
  dependencies: [plugin_test, tools_common, try_command],
  override_options: test_options,
)

foreach group : ['common', 'collectives', 'collnet', 'data', 'lifecycle', 'failures', 'slow', 'stand-in', 'step', 'tuner']
  test(
    'nccl ' + group,
    nccl_tests,
    args: '[@0@]'.format(group),
    env: test_env + {'BRAID_TEST_WRAPPER': wrapper_plugin.full_path(), 'BRAID_TEST_STRICT_VERBS': strict_verbs_dir},
    depends: [braid, plugin, tuner_link, wrapper_plugin, strict_verbs_targets],
    suite: 'nccl',
    is_parallel: false,
    timeout: 600,
  )
endforeach
