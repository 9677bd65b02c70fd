kernel_check = executable('kernel_check', 'kernel_check.cc', include_directories: root, link_with: collnet)
if get_option('b_sanitize') != 'thread'  # it has one thread
  test('collnet kernels', kernel_check, suite: 'plugin', timeout: 300)
endif
if host_machine.cpu_family() == 'x86_64'
  test('collnet kernels on NEON', files('check-neon'), suite: 'neon', timeout: 300)
endif
executable('kernel_benchmark', 'kernel_benchmark.cc', include_directories: root, link_with: collnet)

collnet_exercise = static_library(
  'collnet_exercise',
  'exercise.cc',
  include_directories: root,
  override_options: ['optimization=2', 'debug=false', 'b_sanitize=none'],
)
collnet_tests = executable(
  'collnet_tests',
  'failures_test.cc', 'member.cc', 'operations_test.cc', 'reducer_test.cc', 'schedule_test.cc',
  link_with: [collnet, collnet_exercise],
  dependencies: plugin_test,
  override_options: test_options,
)
reducer_under_test = braid
if get_option('b_sanitize') != 'none'
  reducer_under_test = executable('reducer_alone', 'reducer_alone.cc', include_directories: root, link_with: reducer)
endif
collnet_env = {'BRAID_TEST_COMMAND': reducer_under_test.full_path()}
collnet_options = {'depends': [plugin, reducer_under_test, strict_verbs_targets], 'suite': 'plugin', 'timeout': 600}

# The sanitizers get what they can find most in, for their time.
collnet_choice = {'none': '*', 'thread': '[transports]~[plain],[reducer]~[plain]'}
test(
  'collnet',
  collnet_tests,
  args: collnet_choice.get(get_option('b_sanitize'), '~[plain]~[sweeping]'),
  env: test_env + collnet_env,
  kwargs: collnet_options,
)
if get_option('b_sanitize') == 'none'
  test(
    'collnet on the stand-in for InfiniBand',
    collnet_tests,
    args: '[transports]',
    env: stand_in_env + collnet_env + {'BRAID_TEST_TRANSPORT': 'ib', 'STRICT_VERBS_DEVICE': 'ib'},
    kwargs: collnet_options,
  )
endif
