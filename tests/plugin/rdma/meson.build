stand_in = {'depends': [plugin, strict_verbs_targets], 'suite': 'plugin', 'timeout': 600}
stand_in_env = test_env + {'LD_LIBRARY_PATH': strict_verbs_dir, 'NCCL_BRAID_TRANSPORT': 'auto'}

test(
  'rdma',
  executable(
    'rdma_tests',
    'data_test.cc', 'setup_test.cc',
    dependencies: plugin_test,
    export_dynamic: true,
    override_options: test_options,
  ),
  env: stand_in_env,
  kwargs: stand_in,
)

foreach name, settings : {
  'InfiniBand': ['ib', 'ib', '1500', ''],
  'RoCE': ['ib', 'roce', '1500', ''],
  'eRDMA standard, staged': ['erdma', 'erdma-standard', '1500', ''],
  'eRDMA standard, no immediates': ['erdma', 'erdma-standard', '1400', 'no-immediate'],
  'eRDMA compat': ['erdma', 'erdma-compat', '8500', ''],
  'eRDMA RoCE, staged': ['erdma', 'erdma-roce', '1500', ''],
}
  test(
    'conformance on the stand-in for ' + name,
    conformance,
    env: stand_in_env + {
      'BRAID_TEST_TRANSPORT': settings[0],
      'STRICT_VERBS_DEVICE': settings[1],
      'STRICT_VERBS_MTU': settings[2],
      'STRICT_VERBS_FAULT': settings[3],
    },
    kwargs: stand_in,
  )
endforeach
