# Only the headers: the library is opened at run time.
verbs_headers = dependency('libibverbs').partial_dependency(compile_args: true, includes: true)

verbs = static_library(
  'verbs',
  'verbs/cell_reader.cc', 'verbs/current_port.cc', 'verbs/device.cc', 'verbs/direct_connector.cc', 'verbs/events.cc',
  'verbs/gid.cc', 'verbs/lag.cc', 'verbs/library.cc', 'verbs/loopback.cc', 'verbs/ports.cc', 'verbs/receiving_lane.cc',
  'verbs/return_ring.cc', 'verbs/send_queue.cc', 'verbs/sending_lane.cc', 'verbs/verbs_lane.cc', 'verbs/verbs_rail.cc',
  link_with: [base, codec],
  dependencies: [verbs_headers, dl],
  kwargs: plugin_part,
)

net_ib = static_library('net_ib', 'ib_transport.cc', link_with: verbs, dependencies: verbs_headers, kwargs: plugin_part)

fabric_headers = dependency('libfabric', version: '>=1.17').partial_dependency(compile_args: true, includes: true)

net_ofi = static_library(
  'net_ofi',
  'fabric/channel.cc', 'fabric/endpoint.cc', 'fabric/exchange.cc', 'fabric/fabric_lane.cc', 'fabric/fabric_rail.cc',
  'fabric/library.cc', 'fabric/ofi_transport.cc', 'fabric/progress_thread.cc', 'fabric/providers.cc',
  link_with: verbs,
  dependencies: [fabric_headers, verbs_headers, dl],
  kwargs: plugin_part,
)
