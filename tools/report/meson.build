report_command = declare_dependency(
  link_with: [
    static_library(
      'report_command',
      'command.cc', 'diagnosis.cc', 'job.cc', 'json.cc', 'namesakes.cc', 'output_text.cc', 'stall.cc',
      dependencies: [tools_common, cli11, json],
      override_options: unoptimized,
    ),
    base,
  ],
  dependencies: tools_common,
)
