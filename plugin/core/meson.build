core = static_library(
  'core',
  'connect/acceptor.cc', 'device/bonding.cc', 'connect/bulk_dialer.cc', 'connect/connect_attempt.cc', 'connection/connection.cc',
  'connection/connection_stats.cc', 'device/device.cc',
  'device/devices.cc', 'connect/dialer.cc', 'connect/listen_sockets.cc', 'wire/handshake.cc', 'datapath/matcher.cc', 'path/path_selector.cc', 'network.cc',
  'path/path_log.cc', 'path/path_search.cc', 'path/paths.cc', 'connection/recv_connection.cc', 'connection/recv_recovery.cc', 'device/memory_registry.cc',
  'path/routes.cc', 'connection/send_connection.cc', 'datapath/send_log.cc', 'connection/send_recovery.cc', 'datapath/striper.cc', 'device/transport_choice.cc',
  'path/watchdog.cc',
  link_with: [base, recorder],
  kwargs: plugin_part,
)
