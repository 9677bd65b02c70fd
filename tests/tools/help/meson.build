test(
  'help',
  find_program('python3'),
  args: ['-B', '-m', 'tests.tools.help.help_test'],
  env: test_env,
  workdir: meson.project_source_root(),
  depends: braid,
  suite: 'tools',
  timeout: 120,
)
