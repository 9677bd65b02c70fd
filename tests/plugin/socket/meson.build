socket_tests = executable(
  'socket_tests',
  'fusion_test.cc', 'hosts_test.cc', 'zero_copy_test.cc', 'process_test.cc',
  dependencies: plugin_test,
  override_options: test_options,
)

# Tests tagged [plain] look at the library or process as it ships, which a sanitizer changes.
test(
  'socket',
  socket_tests,
  args: get_option('b_sanitize') == 'none' ? [] : ['~[plain]~[sweeping]'],
  env: test_env,
  suite: 'plugin',
  kwargs: plugin_test_options,
)
