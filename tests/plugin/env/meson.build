test(
  'env defaults',
  executable('env_tests', 'defaults_test.cc', link_with: env_defaults, dependencies: plugin_test, override_options: test_options),
  suite: 'plugin',
)
