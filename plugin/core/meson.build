core = static_library(
  'core',
  'acceptor.cc', 'bonding.cc', 'bulk_dialer.cc', 'connect_attempt.cc', 'connection.cc',
  'connection_chart.cc', 'device.cc',
  'devices.cc', 'dialer.cc', 'doors.cc', 'handshake.cc', 'matcher.cc', 'navigator.cc', 'network.cc',
  'path_log.cc', 'path_search.cc', 'paths.cc', 'recv_connection.cc', 'recv_recovery.cc', 'registry.cc',
  'routes.cc', 'send_connection.cc', 'send_log.cc', 'send_recovery.cc', 'striper.cc', 'transport_choice.cc',
  'watchdog.cc',
  link_with: [base, recorder],
  kwargs: plugin_part,
)
