core = static_library(
  'core',
  'acceptor.cc', 'connect_attempt.cc', 'connection.cc', 'devices.cc', 'dialer.cc', 'doors.cc', 'handshake.cc',
  'matcher.cc', 'network.cc', 'recv_connection.cc', 'routes.cc', 'send_connection.cc', 'send_log.cc', 'striper.cc',
  link_with: base,
  kwargs: plugin_part,
)
