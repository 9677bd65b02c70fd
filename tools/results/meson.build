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
    static_library('results_json', 'json_log.cc', dependencies: [tools_common, json], override_options: unoptimized),
    base,
  ],
  dependencies: tools_common,
)

results_command = declare_dependency(
  link_with: static_library(
    'results_command',
    'command.cc',
    'output_json.cc',
    dependencies: [results_core, cli11, json],
    override_options: unoptimized,
  ),
  dependencies: results_core,
)
