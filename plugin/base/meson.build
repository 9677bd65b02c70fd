base = static_library(
  'base',
  'config/environment.cc', 'config/name_filter.cc', 'config/settings.cc', 'config/settings_table.cc',
  'net/address.cc', 'net/interface_choice.cc', 'net/interfaces.cc', 'net/netlink.cc', 'net/tcp.cc', 'net/tcp_health.cc',
  'os/cores.cc', 'os/epoll.cc', 'os/fd.cc', 'os/idle_gate.cc', 'os/pages.cc', 'os/pci_layout.cc', 'os/process.cc',
  'util/log.cc', 'util/ordered_copy.cc', 'util/status.cc', 'util/text.cc',
  dependencies: threads,
  kwargs: plugin_part,
)
