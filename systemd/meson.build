# systemd looks under lib/, whatever libdir is.
unit_dir = 'lib/systemd/user'

foreach name : ['b4ns-supervisor'] + (libmicrohttpd.found() ? ['b4nsd'] : [])
  install_data(name + '.socket', install_dir: unit_dir)
  configure_file(
    input: name + '.service.in',
    output: name + '.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: unit_dir,
  )
endforeach
