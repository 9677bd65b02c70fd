executable('codec_benchmark', 'benchmark.cc', include_directories: root, link_with: codec)
