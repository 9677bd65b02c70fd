cli11 = dependency('CLI11', include_type: 'system')
fmt = dependency('fmt', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')
# For optimised files. Under the same names, the linker might take the unoptimised copies of its templates.
optimized_json = declare_dependency(dependencies: json, compile_args: '-Dnlohmann=nlohmann_optimized')
elfutils = [dependency('libelf'), dependency('libdw')]
# Optimising CLI11 or json multiplies a file's build time. Not for code that is timed or reads large inputs.
unoptimized = ['optimization=0', 'debug=false']
# For files that read large JSON, whose debug information is slow to make.
without_debug = ['debug=false']

subdir('common')
subdir('try')
subdir('bench')
subdir('results')
subdir('ab')
subdir('tuner')
subdir('reducer')
subdir('doctor')
subdir('report')
subdir('manual')

braid_sources = files('main.cc', 'packaging/wheel/preload.cc') + manual_sources
braid_dependencies = [declare_dependency(link_with: version), dl, cli11, fmt, try_command, bench_command, tuner_command, results_command, ab_command, reducer_command, doctor_command, report_command]
