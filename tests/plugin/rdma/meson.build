stand_in = {'depends': [plugin, strict_verbs_targets], 'suite': 'plugin', 'timeout': 600}
stand_in_env = test_env + {'LD_LIBRARY_PATH': strict_verbs_dir, 'NCCL_BRAID_TRANSPORT': 'auto'}

test(
  'rdma',
  executable(
    'rdma_tests',
    'cost_test.cc', 'data_test.cc', 'port_test.cc', 'setup_test.cc',
    dependencies: plugin_test,
    export_dynamic: true,
    override_options: test_options,
  ),
  args: get_option('b_sanitize') == 'none' ? [] : ['~[plain]'],
  env: stand_in_env,
  kwargs: stand_in,
)

foreach name, settings : {
  'InfiniBand': ['ib', 'ib', {}],
  'RoCE': ['ib', 'roce', {'NCCL_IB_QPS_PER_CONNECTION': '2'}],
  'eRDMA standard, staged': ['erdma', 'erdma-standard', {'NCCL_PROTO': 'LL128'}],
  'eRDMA standard, no immediates': ['erdma', 'erdma-standard', {'STRICT_VERBS_FAULT': 'no-immediate'}],
  'eRDMA compat': ['erdma', 'erdma-compat', {'STRICT_VERBS_MTU': '8500'}],
  'eRDMA compat, compressed': ['erdma', 'erdma-compat', {'NCCL_BRAID_COMPRESS': '1'}],
  'eRDMA RoCE, staged': ['erdma', 'erdma-roce', {'NCCL_PROTO': 'LL128'}],
}
  test(
    'conformance on the stand-in for ' + name,
    conformance,
    env: stand_in_env + {'BRAID_TEST_TRANSPORT': settings[0], 'STRICT_VERBS_DEVICE': settings[1]} + settings[2],
    kwargs: stand_in,
  )
endforeach
