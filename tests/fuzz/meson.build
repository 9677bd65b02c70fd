# libFuzzer needs clang's instrumentation. Only the code that reads input gets it, in a few units; the
# rest comes from the ordinary libraries.
clang = find_program('clang++', required: get_option('tests'))
if not clang.found() or get_option('b_sanitize') != 'none'
  subdir_done()
endif

fuzz_targets = ['codec_target', 'entry', 'file_targets', 'frame_targets', 'handshake_targets', 'reducer_target']
instrumented = {
  'plugin': {
    'plugin/base': ['net/address', 'util/ordered_copy', 'util/text'],
    'plugin/core/connection': ['connection', 'recv_connection', 'recv_recovery', 'send_connection', 'send_recovery'],
    'plugin/core/datapath': ['copy_ring', 'matcher', 'send_log', 'striper'],
    'plugin/core': ['peer/control_socket', 'peer/paths', 'peer/routes', 'wire/handle', 'wire/hello'],
    'net_socket': ['stream_reader'],
    'net_ib/verbs': ['cell_reader'],
    'plugin/collnet': ['engine', 'schedule/operation', 'schedule/plan', 'schedule/server_schedules', 'stream'],
    'tools/reducer': ['follower'],
  },
  'codec': {'plugin/codec': ['kernels']},
  'readers': {
    'tuner': ['profile', 'rule_index', 'rule_shadows', 'rule_table', 'rules', 'user_text'],
    'tools/results': ['evidence', 'failures', 'lines', 'parser', 'row_builder'],
  },
  'targets': {'tests/fuzz': fuzz_targets},
}
fuzz_flags = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize=vptr,function', '-fno-sanitize-recover=all']

fuzz_units = []
foreach unit, folders : instrumented
  included = []
  foreach folder, names : folders
    foreach name : names
      included += ['-include', meson.project_source_root() / folder / name + '.cc']
    endforeach
  endforeach
  fuzz_units += custom_target(
    output: unit + '.o',
    depfile: unit + '.d',
    depend_files: 'uncovered.txt',
    command: [
      clang, '-std=c++20', '-gline-tables-only', '-D_GLIBCXX_ASSERTIONS', fuzz_flags,
      '-fsanitize-coverage-ignorelist=' + meson.current_source_dir() / 'uncovered.txt',
      release_macro, '-I' + meson.project_source_root(), included,
      '-DBRAID_SCALAR', '-DBRAID_KERNELS=kScalarKernels',
      '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '-c', '-x', 'c++', '/dev/null',
    ],
  )
endforeach

# Where a library is built as one unit, it brings second copies of the instrumented code, which lose.
fuzzers = custom_target(
  'fuzzers',
  input: [fuzz_units, collnet, reduction_loops, core, recorder, codec, codec_kernels, base, version],
  output: 'fuzzers',
  command: [clang, fuzz_flags, '@INPUT@', '-lfmt', '-lsodium', '-Wl,--wrap=nanosleep,--allow-multiple-definition', '-o', '@OUTPUT@'],
  build_by_default: true,
)

# Never built: it tells clang-tidy and editors the flags of these files.
fuzz_sources = []
foreach name : fuzz_targets
  fuzz_sources += name + '.cc'
endforeach
static_library('fuzz_targets', fuzz_sources, include_directories: root, build_by_default: false)

test(
  'fuzz',
  executable('fuzz_test', 'fuzz_test.cc', dependencies: test_main, override_options: test_options),
  env: {'BRAID_TEST_FUZZERS': fuzzers.full_path()},
  depends: fuzzers,
  suite: 'fuzz',
  timeout: 600,
)
