simulation = static_library(
  'simulation',
  'network.cc', 'schedule.cc', 'seam.cc', 'traffic.cc', 'world.cc',
  include_directories: root,
  link_with: core,
  override_options: get_option('b_sanitize') == 'none' ? ['optimization=1', 'debug=false'] : [],
)
test(
  'simulation',
  executable(
    'simulation_tests',
    'simulation_test.cc',
    link_with: simulation,
    dependencies: test_main,
    override_options: test_options,
  ),
  args: get_option('b_sanitize') == 'none' ? [] : ['~[plain]'],
  suite: 'plugin',
  timeout: 600,
)
