bench_command = declare_dependency()
