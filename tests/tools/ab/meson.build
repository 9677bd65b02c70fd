test(
  'ab',
  executable(
    'ab_test',
    'command_test.cc',
    'fit_test.cc',
    'unit_test.cc',
    dependencies: [test_main, ab_command],
    override_options: test_options,
  ),
  env: test_env,
  depends: [braid, plugin],
  suite: 'tools',
  timeout: 300,
)
