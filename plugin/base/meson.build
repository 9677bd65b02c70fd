base = static_library(
  'base',
  'net/address.cc', 'os/cores.cc', 'os/epoll.cc', 'os/fd.cc', 'net/interface_choice.cc', 'net/interfaces.cc', 'util/log.cc',
  'config/name_filter.cc', 'net/netlink.cc', 'util/ordered_copy.cc', 'os/pages.cc', 'os/process.cc', 'config/settings.cc', 'util/status.cc',
  'net/tcp.cc', 'util/text.cc',
  dependencies: threads,
  kwargs: plugin_part,
)
