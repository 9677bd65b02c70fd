unit_tests = executable(
  'unit_tests',
  'bonding_test.cc', 'data_test.cc', 'devices_test.cc', 'host_test.cc', 'paths_test.cc', 'return_ring_test.cc',
  cpp_args: '-DBRAID_SOURCE="@0@"'.format(meson.project_source_root()),
  link_with: [core, net_socket, verbs],
  dependencies: plugin_test,
  override_options: test_options,
)
test('unit', unit_tests, suite: 'plugin', timeout: 300)
