results_core = declare_dependency(
  link_with: [
    static_library(
      'results_core',
      'evidence.cc',
      'failures.cc',
      'lines.cc',
      'log.cc',
      'metric.cc',
      'output.cc',
      'parser.cc',
      'row_builder.cc',
      dependencies: tools_common,
    ),
    static_library(
      'results_json',
      'json_log.cc',
      'output_json.cc',
      dependencies: [tools_common, optimized_json],
      override_options: without_debug,
    ),
    base,
  ],
  dependencies: tools_common,
)

results_command = declare_dependency(
  link_with: static_library(
    'results_command',
    'command.cc',
    dependencies: [results_core, cli11],
    override_options: unoptimized,
  ),
  dependencies: results_core,
)
