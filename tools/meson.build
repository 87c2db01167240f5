b4ns_memopen = executable('b4ns-memopen', 'memopen/main.c',
  allowlist.process('memopen/memopen.syscalls'),
  dependencies: cli_dep,
  install: true,
  install_dir: helper_dir,
)

subdir('dns')
subdir('relay')
subdir('network')
subdir('server')

b4ns_run = executable('b4ns-run',
  'run/main.c', 'run/parent.c', 'run/rlimits.c', 'run/ssh_config.c',
  dependencies: events_dep,
  install: true,
  install_rpath: program_rpath,
)

subdir('ctl')
subdir('oci')
subdir('ports')
subdir('daemon')
subdir('probe')
subdir('etcd')
