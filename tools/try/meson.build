try_command = declare_dependency()
