test(
  'ab',
  executable(
    'ab_test',
    'command_test.cc',
    'fit_test.cc',
    'program_test.cc',
    'unit_test.cc',
    dependencies: [test_main, ab_command],
    override_options: test_options,
  ),
  env: test_env + {
    'BRAID_TEST_TORCH_PYTHON': meson.project_build_root() / 'torch/bin/python',
    'BRAID_TEST_TRAINING': meson.current_source_dir() / 'train.py',
  },
  depends: [braid, plugin],
  suite: 'tools',
  timeout: 300,
)
