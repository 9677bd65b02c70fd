test(
  'results',
  executable('results_test', 'files_test.cc', 'results_test.cc', dependencies: [test_main, results_core], override_options: test_options),
  env: test_env,
  depends: braid,
  suite: 'tools',
)
