reducer = static_library(
  'reducer',
  'follower.cc', 'admission_server.cc', 'session_table.cc', 'run.cc', 'session.cc',
  dependencies: tools_common,
  link_with: [collnet, net_socket, net_ib, net_ofi, net_erdma],
)
reducer_command = declare_dependency(
  link_with: static_library(
    'reducer_command',
    'command.cc',
    link_with: reducer,
    dependencies: [tools_common, cli11],
    override_options: unoptimized,
  ),
  dependencies: [tools_common, threads, dl],
)
