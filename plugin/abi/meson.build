plugin_soname = 'libnccl-net-braid.so'

link_empty = cpp.cmd_array() + ['-shared', '-nostdlib', '-s', '@INPUT@', '-o', '@OUTPUT@']
soname_stub = custom_target(
  input: 'empty.cc',
  output: 'soname-stub.bin',
  command: link_empty + ['-Wl,-soname,' + plugin_soname],
)
forwarder = custom_target(
  input: 'empty.cc',
  output: 'forwarder.bin',
  command: link_empty + ['-Wl,-soname,libnccl-net.so', '-Wl,--no-as-needed', soname_stub],
)
# A generated header is what makes Meson build the forwarder before the code that embeds it.
forwarder_built = custom_target(input: forwarder, output: 'forwarder_built.h', command: ['touch', '@OUTPUT@'])

abi = static_library(
  'abi',
  'alerts.cc', 'boundary.cc', 'collnet_calls.cc', 'collnet_versions.cc', 'default_name.cc', 'device_list.cc', 'env_calls.cc',
  'loaded_tuner.cc', 'net_calls.cc', 'net_versions.cc', 'profiler_calls.cc', 'profiler_versions.cc',
  'simulation.cc', 'tuner_context.cc', 'tuner_versions.cc', 'tuning.cc', forwarder_built,
  cpp_args: '-DBRAID_FORWARDER="@0@"'.format(forwarder.full_path()),
  link_with: [core, env_defaults, quorum, collnet, net_socket, net_ib, net_ofi, net_erdma, tuner],
  dependencies: dl,
  kwargs: plugin_part,
)

plugin_exports = files('exports.map')
plugin_link_args = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  '-Wl,-z,nodelete',  # some NCCL releases unload the plugin while they still use it
  '-Wl,--gc-sections',
]
# The sanitizers need the shared C++ runtime in order to intercept it.
if get_option('b_sanitize') == 'none'
  plugin_link_args += ['-static-libstdc++', '-static-libgcc', '-Wl,--no-undefined']
endif
