protocol_tests = executable(
  'protocol_tests',
  'protocol_test.cc',
  link_with: core,
  dependencies: test_main,
  override_options: test_options,
)
test('protocol', protocol_tests, suite: 'plugin', timeout: 300)
