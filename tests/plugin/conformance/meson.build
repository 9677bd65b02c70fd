conformance = executable(
  'conformance_tests',
  'connect_test.cc', 'endings_test.cc', 'messages_test.cc', 'tables_test.cc',
  dependencies: plugin_test,
  override_options: test_options,
)

foreach name, settings : {
  'socket': {'NCCL_SOCKET_NTHREADS': '0'},
  'socket with workers': {'NCCL_SOCKET_NTHREADS': '2', 'NCCL_NSOCKS_PERTHREAD': '2'},
  'socket, compressed': {'NCCL_SOCKET_NTHREADS': '0', 'NCCL_BRAID_COMPRESS': '1'},
  'socket with workers, compressed': {'NCCL_SOCKET_NTHREADS': '2', 'NCCL_BRAID_COMPRESS': '1'},
}
  test('conformance ' + name, conformance, env: test_env + settings, suite: 'plugin', kwargs: plugin_test_options)
endforeach
