test(
  'alerts',
  find_program('python3'),
  args: ['-B', '-m', 'tests.system.alerts.alerts_test'],
  env: {'BRAID_TEST_PROMTOOL': meson.project_build_root() / 'promtool'},
  workdir: meson.project_source_root(),
  suite: 'tools',
  timeout: 120,
)
