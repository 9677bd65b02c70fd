env_defaults = static_library(
  'env_defaults',
  'bootstrap_interface.cc', 'defaults.cc',
  link_with: [base, tuner],
  kwargs: plugin_part,
)
