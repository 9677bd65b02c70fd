test(
  'recipes',
  find_program('in-namespaces'),
  args: [meson.project_build_root() / 'recipe-tools', python.full_path(), '-m', 'tests.system.recipes.recipes_test', build_folder],
  suite: 'recipes',
  kwargs: installed_tests,
)
