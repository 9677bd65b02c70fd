python = find_program('python3')
installed_tests = {
  'depends': [braid, installed_plugin, env_plugin, tuner_link, manual_page],
  'workdir': meson.project_source_root(),
  'is_parallel': false,
  'timeout': 900,
}
build_folder = ['--build', meson.project_build_root()]
test('install', python, args: ['-m', 'tests.system.install.install_test', build_folder], suite: 'install', kwargs: installed_tests)
test(
  'env plugin',
  python,
  args: ['-m', 'tests.system.install.env_plugin_test', build_folder, '2.32.3'],
  suite: 'install',
  kwargs: installed_tests,
)
test(
  'matrix',
  python,
  args: ['-m', 'tests.system.matrix', build_folder, '2.19.3', '2.22.3', '2.28.9', '2.32.3'],
  suite: 'matrix',
  kwargs: installed_tests,
)
test(
  'windows',
  python,
  args: ['-m', 'tests.system.matrix.windows', build_folder],
  suite: 'matrix',
  kwargs: installed_tests + {'depends': [braid, plugin, strict_verbs_targets]},
)
test(
  'LL128 on eRDMA',
  python,
  args: ['-m', 'tests.system.matrix.ll128', build_folder],
  suite: 'matrix',
  kwargs: installed_tests + {'depends': [braid, plugin, strict_verbs_targets]},
)
