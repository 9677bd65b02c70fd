tools_common = declare_dependency()
