cli11 = dependency('CLI11', include_type: 'system')
fmt = dependency('fmt', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')
elfutils = [dependency('libelf'), dependency('libdw')]
# For files that include CLI11 or json: optimising those multiplies the build time, and nothing timed uses them.
unoptimized = ['optimization=0', 'debug=false']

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
