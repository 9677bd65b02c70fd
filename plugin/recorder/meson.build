recorder = static_library(
  'recorder',
  'communicator.cc', 'communicators.cc',
  'stats_slot.cc', 'flight_record.cc', 'folder.cc', 'formats.cc', 'stats_table.cc', 'metrics_text.cc', 'recorder.cc',
  link_with: base,
  kwargs: plugin_part,
)
