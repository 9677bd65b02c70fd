report_core = static_library(
  'report_core',
  'absence.cc', 'charts.cc', 'clocks.cc', 'diagnosis.cc', 'groups.cc', 'job.cc', 'lateness.cc', 'mismatch.cc', 'namesakes.cc',
  'output_text.cc', 'page.cc', 'record.cc', 'report.cc', 'stall.cc', 'summary.cc', 'watch.cc',
  dependencies: [tools_common, dependency('RapidJSON', include_type: 'system'), dependency('threads')],
  link_with: base,
)

report_command = declare_dependency(
  link_with: static_library(
    'report_command',
    'command.cc', 'json.cc',
    dependencies: [tools_common, cli11, json],
    link_with: report_core,
    override_options: unoptimized,
  ),
  dependencies: tools_common,
)
