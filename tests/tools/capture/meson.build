test(
  'capture tensors',
  find_program('python3'),
  args: ['-B', '-m', 'tests.tools.capture.capture_tensors_test'],
  env: {'PYTHONPATH': meson.project_source_root() / 'tools'},
  workdir: meson.project_source_root(),
)
