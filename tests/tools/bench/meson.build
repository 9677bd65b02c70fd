faulty_plugin = shared_module(
  'bench_faulty_plugin',
  'faulty_plugin.cc',
  include_directories: root,
  dependencies: dl,
  link_with: strict_ibverbs,
  override_options: test_options,
)

test(
  'bench',
  executable(
    'bench_test',
    'command_test.cc',
    'profile_test.cc',
    'unit_test.cc',
    'verbs_counter_test.cc',
    dependencies: [test_main, bench_command, json],
    link_with: strict_verbs_targets,
    override_options: test_options,
  ),
  env: test_env + {
    'BRAID_TEST_FAULTY_PLUGIN': faulty_plugin.full_path(),
    'BRAID_TEST_STRICT_VERBS': strict_verbs_dir,
  },
  depends: [braid, plugin, faulty_plugin, strict_verbs_targets],
  suite: 'bench',
  is_parallel: false,
  timeout: 120,
)
