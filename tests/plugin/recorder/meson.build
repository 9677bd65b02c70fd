recorder_tests = executable(
  'recorder_tests',
  'collectives_test.cc', 'files_test.cc', 'profiler_test.cc', 'report_test.cc',
  dependencies: [plugin_test, fmt],
  override_options: test_options,
)
recorder_env = test_env + {
  'BRAID_TEST_PROMTOOL': meson.project_build_root() / 'promtool',
  'BRAID_TEST_DASHBOARDS': meson.project_source_root() / 'docs',
}
test('recorder', recorder_tests, args: '~[nccl]', env: recorder_env, depends: [braid, plugin], suite: 'tools', timeout: 300)
test(
  'nccl report',
  recorder_tests,
  args: '[nccl]',
  env: recorder_env,
  depends: [braid, plugin],
  suite: 'nccl',
  is_parallel: false,
  timeout: 600,
)
