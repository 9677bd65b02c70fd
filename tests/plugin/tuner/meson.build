tuner_input_tests = executable(
  'tuner_input_tests',
  'check_test.cc', 'detection_test.cc', 'profile_test.cc', 'rules_test.cc', 'shadows_test.cc',
  link_with: tuner,
  dependencies: test_main,
  override_options: test_options,
)
test('tuner inputs', tuner_input_tests, args: '~[command]', suite: 'plugin', timeout: 120)
test('tuner check', tuner_input_tests, args: '[command]', env: test_env, depends: braid, suite: 'tuner')

tuner_model_tests = executable(
  'tuner_model_tests',
  'ballot_test.cc', 'collnet_cost_test.cc', 'policy_test.cc', 'tables_test.cc', 'verdict_test.cc',
  '../../../tools/tuner/verdict.cc',
  link_with: [tuner, quorum],
  export_dynamic: true,
  dependencies: plugin_test,
  override_options: test_options,
)
test('tuner model', tuner_model_tests, env: test_env, suite: 'plugin', kwargs: plugin_test_options)

call_cost = executable(
  'call_cost',
  'call_cost.cc',
  include_directories: root,
  link_with: tuner,
  dependencies: dl,
  export_dynamic: true,
)
tuned = test_env + {'NCCL_BRAID_INSTANCE': 'lingjun-hpn'}
foreach arm : ['model', 'observe']
  test(
    'tuner @0@ allocates nothing'.format(arm),
    call_cost,
    args: '1',
    env: tuned + {'NCCL_BRAID_TUNER': arm},
    depends: plugin,
    suite: 'tuner',
  )
endforeach
benchmark('getCollInfo', call_cost, args: '1000', env: tuned + {'NCCL_BRAID_TUNER': 'model'}, depends: plugin)
