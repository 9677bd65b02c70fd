tuner_command = declare_dependency(
  link_with: static_library(
    'tuner_command',
    'check.cc',
    'contest.cc',
    'explain.cc',
    'fit.cc',
    'forcing.cc',
    'profiles.cc',
    'validate.cc',
    'verdict.cc',
    link_with: tuner,
    link_whole: static_library(
      'tuner_command_line',
      'command.cc',
      dependencies: [tools_common, cli11],
      override_options: unoptimized,
    ),
    dependencies: [tools_common, ab_command],
  ),
  dependencies: [tools_common, try_command],
)
