faulty_plugin = shared_module(
  'bench_faulty_plugin',
  'faulty_plugin.cc',
  include_directories: root,
  dependencies: dl,
  override_options: test_options,
)

test(
  'bench',
  executable(
    'bench_test',
    'command_test.cc',
    'unit_test.cc',
    dependencies: [test_main, bench_command, json],
    override_options: test_options,
  ),
  env: test_env + {'BRAID_TEST_FAULTY_PLUGIN': faulty_plugin.full_path()},
  depends: [braid, plugin, faulty_plugin],
  suite: 'bench',
  is_parallel: false,
  timeout: 120,
)
