codec_sets = {'Scalar': ['-DBRAID_SCALAR']}
if host_machine.cpu_family() == 'x86_64'
  codec_sets += {
    'Avx2': ['-mavx2', '-mpopcnt', '-msse4.2'],
    'Avx512': ['-mavx512f', '-mavx512bw', '-mavx512vbmi', '-mavx512vbmi2', '-mpopcnt', '-msse4.2'],
  }
elif host_machine.cpu_family() == 'aarch64'
  codec_sets += {'Neon': ['-march=armv8-a+crc']}
endif
codec_kernels = []
foreach name, flags : codec_sets
  codec_kernels += static_library(
    'codec_' + name.to_lower(),
    'kernels.cc',
    cpp_args: flags + ['-DBRAID_KERNELS=k@0@Kernels'.format(name)],
    override_options: ['debug=false', 'optimization=2'],
    kwargs: plugin_part,
  )
endforeach

codec = static_library('codec', 'codec.cc', 'gate.cc', 'stage.cc', link_with: [codec_kernels, base], kwargs: plugin_part)
