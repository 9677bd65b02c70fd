quorum = static_library(
  'quorum',
  'ballot.cc', 'link.cc', 'local_socket.cc', 'quorum.cc', 'quorums.cc',
  link_with: core,
  kwargs: plugin_part,
)
