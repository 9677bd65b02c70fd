test(
  'gpu check',
  find_program('python3'),
  args: ['-B', '-m', 'tests.system.gpu_check.gpu_check_test'],
  env: test_env + {
    'PYTHONPATH': meson.project_source_root() / 'tools',
    'BRAID_TEST_TORCH_PYTHON': meson.project_build_root() / 'torch/bin/python',
  },
  depends: [braid, plugin, tuner_link],
  workdir: meson.project_source_root(),
  suite: 'gpu-check',
  is_parallel: false,
  timeout: 900,
)
