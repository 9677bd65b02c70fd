# What is installed beside the plugin and the command.
if meson.can_run_host_binaries()
  manual_page = custom_target(
    output: 'braid.1',
    command: [braid, 'manual'],
    capture: true,
    install: true,
    install_dir: get_option('wheel') ? share_folder / 'man/man1' : get_option('mandir') / 'man1',
  )
endif
install_data('../manual/completion.bash', rename: 'braid', install_dir: share_folder / 'bash-completion/completions')
install_data('../manual/completion.zsh', rename: '_braid', install_dir: share_folder / 'zsh/site-functions')

manual_folder = share_folder / 'doc/braid'
install_data('../../CHANGELOG.md', '../../CONTRIBUTING.md', '../../LICENSE', '../../README.md', '../../SECURITY.md', install_dir: manual_folder)
install_subdir('../../docs', install_dir: manual_folder / 'docs', strip_directory: true)
# At the paths that the manual gives.
install_data('../capture_tensors.py', '../gpu_check.py', install_dir: manual_folder / 'tools')
install_subdir(
  '../gpu_acceptance',
  install_dir: manual_folder / 'tools/gpu_acceptance',
  strip_directory: true,
  exclude_directories: '__pycache__',
)
install_subdir('../recipes', install_dir: manual_folder / 'tools/recipes', strip_directory: true)
install_data('../reducer/braid-reducer.service', '../reducer/kubernetes.yaml', install_dir: manual_folder / 'tools/reducer')

if get_option('wheel')
  import('python').find_installation().install_sources('wheel/braid_nccl.pth', 'wheel/braid_nccl.py')
endif
