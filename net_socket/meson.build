net_socket = static_library(
  'net_socket',
  'coded_writer.cc', 'direct_lanes.cc', 'late_acks.cc', 'zero_copy.cc', 'socket_transport.cc',
  'stream_plan.cc', 'stream_reader.cc', 'stream_writer.cc', 'worker_lanes.cc', 'worker_pool.cc',
  link_with: [base, codec],
  kwargs: plugin_part,
)
