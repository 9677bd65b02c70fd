base = static_library(
  'base',
  'address.cc', 'cores.cc', 'epoll.cc', 'fd.cc', 'interface_choice.cc', 'interfaces.cc', 'log.cc',
  'name_filter.cc', 'netlink.cc', 'ordered_copy.cc', 'pages.cc', 'process.cc', 'settings.cc', 'status.cc',
  'tcp.cc', 'text.cc',
  dependencies: threads,
  kwargs: plugin_part,
)
