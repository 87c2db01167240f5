# Not in /etc/apparmor.d: AppArmor 3 cannot parse it, and where user namespaces are not restricted
# it would only take them from the command.
configure_file(
  input: 'b4ns-run.in',
  output: 'b4ns-run',
  configuration: {
    'bindir': get_option('prefix') / get_option('bindir'),
    'helperdir': get_option('prefix') / helper_dir,
  },
  install_dir: apparmor_dir,
)
