# A library of its own, so that a new commit compiles one line.
version = static_library(
  'version',
  vcs_tag(input: 'version.cc.in', output: 'version.cc', command: [meson.current_source_dir() / 'describe']),
  override_options: ['unity=off'],
  kwargs: plugin_part,
)
