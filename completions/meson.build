bash_dir = get_option('datadir') / 'bash-completion/completions'
zsh_dir = get_option('zsh_completion_dir')

# bash-completion loads the file that is named for the command.
install_data('b4ns.bash', rename: 'b4ns-run', install_dir: bash_dir)
names = ['b4ns-oci', 'b4ns-oci-crun', 'b4ns-oci-runc', 'b4ns-supervisor', 'b4nsctl']
foreach name : names + (libmicrohttpd.found() ? ['b4nsd'] : [])
  install_symlink(name, pointing_to: 'b4ns-run', install_dir: bash_dir)
endforeach

install_data('_b4ns', install_dir: zsh_dir != '' ? zsh_dir : get_option('datadir') / 'zsh/site-functions')
