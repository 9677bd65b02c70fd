test(
  'capture tensors',
  find_program('python3'),
  args: ['-B', files('capture_tensors_test.py')],
  env: {'PYTHONPATH': meson.project_source_root() / 'tools'},
)
