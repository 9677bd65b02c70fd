instruction_sets = {'Baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'Avx2': ['-mavx2', '-mf16c'],
    'Avx512': ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl'],
  }
endif
reduction_loops = []
foreach name, flags : instruction_sets
  reduction_loops += static_library(
    'reduction_' + name.to_lower(),
    'kernels/reduction_loops.cc',
    cpp_args: flags + ['-DBRAID_KERNELS=k@0@Kernels'.format(name)],
    override_options: ['debug=false'],
    kwargs: plugin_part,
  )
endforeach

collnet = static_library(
  'collnet',
  'channel.cc', 'engine.cc', 'group.cc', 'stream.cc',
  'bootstrap/admission.cc', 'bootstrap/admission_client.cc', 'bootstrap/bootstrap_tree.cc',
  'bootstrap/join.cc', 'bootstrap/sha256.cc',
  'kernels/reduction.cc',
  'schedule/operation.cc', 'schedule/peer_schedule.cc', 'schedule/plan.cc', 'schedule/server_schedules.cc',
  link_with: [core, reduction_loops],
  dependencies: dependency('libsodium', static: true, include_type: 'system'),
  kwargs: plugin_part,
)
