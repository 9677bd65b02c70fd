test(
  'codec',
  executable('codec_round_trips', 'round_trips.cc', include_directories: root, link_with: codec),
  suite: 'plugin',
  timeout: 300,
)
if host_machine.cpu_family() == 'x86_64'
  test('codec on NEON', files('check-neon'), suite: 'neon', timeout: 300)
endif
executable('codec_benchmark', 'benchmark.cc', include_directories: root, link_with: codec)
