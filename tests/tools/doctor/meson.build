made_up_nccl = shared_module('doctor_made_up_nccl', 'made_up_nccl.cc', override_options: test_options)
other_plugin = shared_module('doctor_other_plugin', 'other_plugin.cc', override_options: test_options)

test(
  'doctor',
  executable(
    'doctor_test',
    'env_plugin_test.cc',
    'host_test.cc',
    'two_hosts_test.cc',
    'variables_test.cc',
    dependencies: [plugin_test, doctor_command, json],
    override_options: test_options,
  ),
  env: test_env + {
    'BRAID_TEST_ENV_PLUGIN': env_plugin.full_path(),
    'BRAID_TEST_FAULTY_PLUGIN': faulty_plugin.full_path(),
    'BRAID_TEST_MADE_UP_NCCL': made_up_nccl.full_path(),
    'BRAID_TEST_OTHER_PLUGIN': other_plugin.full_path(),
    'BRAID_TEST_STRICT_VERBS': strict_verbs_dir,
  },
  depends: [braid, plugin, env_plugin, faulty_plugin, made_up_nccl, other_plugin, strict_verbs_targets],
  suite: 'doctor',
  is_parallel: false,
  timeout: 300,
)

test(
  'doctor cluster',
  executable(
    'doctor_cluster_test',
    'cluster_test.cc',
    'cluster_unit_test.cc',
    dependencies: [plugin_test, doctor_command, json],
    override_options: test_options,
  ),
  env: test_env + {
    'BRAID_TEST_MADE_UP_NCCL': made_up_nccl.full_path(),
    'BRAID_TEST_STRICT_VERBS': strict_verbs_dir,
    'BRAID_TEST_TORCH_PYTHON': meson.project_build_root() / 'torch/bin/python',
  },
  depends: [braid, plugin, made_up_nccl, strict_verbs_targets],
  suite: 'doctor',
  is_parallel: false,
  timeout: 900,
)
