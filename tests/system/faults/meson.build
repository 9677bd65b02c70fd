testbed = declare_dependency(
  link_with: static_library(
    'testbed',
    'stream.cc', 'testbed.cc',
    include_directories: root,
    override_options: test_options,
  ),
  dependencies: plugin_test,
)
fault_program = {'dependencies': testbed, 'override_options': test_options}

test(
  'faults',
  executable('fault_tests', 'peer_test.cc', 'tcp_test.cc', kwargs: fault_program),
  env: test_env,
  suite: 'faults',
  is_parallel: false,
  kwargs: plugin_test_options,
)

nccl_fault_tests = executable('nccl_fault_tests', 'bad_network_test.cc', 'nccl_test.cc', kwargs: fault_program)
foreach name, tag : {'nccl faults': '[tcp]', 'bad networks beside stock': '[bad-network]'}
  test(
    name,
    nccl_fault_tests,
    args: tag,
    env: test_env,
    depends: [braid, plugin],
    suite: 'nccl',
    is_parallel: false,
    timeout: 600,
  )
endforeach

executable('fault_benchmark', 'benchmark.cc', kwargs: fault_program)
executable('fault_soak', 'soak.cc', kwargs: fault_program)
