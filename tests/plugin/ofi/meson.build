ofi_tests = executable('ofi_tests', 'ofi_test.cc', dependencies: plugin_test, override_options: test_options)

demanding_fabric = shared_library(
  'fabric',
  'demanding_fabric.cc',
  cpp_args: '-DBRAID_REAL_LIBFABRIC="@0@"'.format(dependency('libfabric').get_variable('libdir') / 'libfabric.so.1'),
  include_directories: root,
  dependencies: [fabric_headers, dl],
  soversion: 1,
  override_options: test_options,
)

ofi_env = test_env + {'NCCL_BRAID_TRANSPORT': 'ofi', 'BRAID_TEST_TRANSPORT': 'ofi', 'FI_PROVIDER': 'tcp'}
ofi_test = {'depends': [braid, plugin], 'suite': 'ofi', 'timeout': 600}
with_libfabric2 = find_program('with-libfabric2')

foreach name, run : {
  'conformance': [conformance, []],
  'transport': [ofi_tests, ['[set-up],[peers]']],
  'nccl': [nccl_tests, ['[lab]']],
}
  test('ofi ' + name, run[0], args: run[1], env: ofi_env, kwargs: ofi_test)
  test(
    'ofi ' + name + ' with libfabric 2',
    with_libfabric2,
    args: [meson.project_build_root() / 'libfabric2/lib', run[0], name == 'transport' ? ['[peers],[release2]'] : run[1]],
    env: ofi_env,
    kwargs: ofi_test,
  )
endforeach

# Meson puts a library that a test depends on in its path, so only these two may depend on the stand-in.
demanding_test = ofi_test + {'depends': [braid, plugin, demanding_fabric]}
demanding_env = ofi_env + {'LD_LIBRARY_PATH': meson.current_build_dir(), 'NCCL_PROTO': '^LL128'}
test('ofi transport on a demanding provider', ofi_tests, args: '[demanding]', env: demanding_env, kwargs: demanding_test)
test(
  'ofi conformance on a demanding provider',
  conformance,
  args: '[trap6],[trap9],[trap12],[trap13]',
  env: demanding_env,
  kwargs: demanding_test,
)
