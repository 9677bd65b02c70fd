test(
  'terminal',
  executable('terminal_test', 'terminal_test.cc', dependencies: [test_main, tools_common], override_options: test_options),
  env: test_env,
  depends: [braid, plugin],
  suite: 'tools',
  timeout: 120,
)
