strict_verbs_library = {
  'include_directories': root,
  'dependencies': [threads, dl],
  'override_options': ['optimization=1', 'debug=false'],
  'soversion': '1',
}
# The thread that moves data outlives dlclose.
stays_loaded = '-Wl,-z,nodelete'
strict_ibverbs = shared_library(
  'ibverbs',
  'completion_queue.cc',
  'device.cc',
  'device_calls.cc',
  'fabric.cc',
  'nic.cc',
  'posting.cc',
  'queue_pair.cc',
  'region.cc',
  'requester.cc',
  'responder.cc',
  'sysfs.cc',
  link_args: [stays_loaded, '-Wl,--version-script=' + meson.current_source_dir() / 'versions.map'],
  link_depends: 'versions.map',
  kwargs: strict_verbs_library,
)
strict_rdmacm = shared_library(
  'rdmacm',
  'connection_calls.cc',
  'connection_manager.cc',
  link_args: stays_loaded,
  link_with: strict_ibverbs,
  kwargs: strict_verbs_library,
)
strict_verbs_dir = meson.current_build_dir()
strict_verbs_targets = [strict_ibverbs, strict_rdmacm]

test(
  'strict verbs',
  executable(
    'strict_verbs_test',
    'strict_verbs_test.cc',
    dependencies: test_main,
    link_with: strict_verbs_targets,
    link_args: '-Wl,--export-dynamic-symbol=braid_try_host_view',
    override_options: test_options,
  ),
  env: test_env,
  suite: 'plugin',
)
