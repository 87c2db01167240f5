b4ns_memopen = executable('b4ns-memopen', 'memopen/main.c',
  allowlist.process('memopen/memopen.syscalls'),
  dependencies: cli_dep,
  install: true,
  install_dir: helper_dir,
)

subdir('dns')
subdir('network')

b4ns_run = executable('b4ns-run',
  'run/limits.c', 'run/main.c', 'run/resolver_daemons.c', 'run/serve.c',
  dependencies: worker_dep,
  install: true,
  install_rpath: program_rpath,
)

subdir('ctl')
subdir('oci')
subdir('daemon')
subdir('probe')
subdir('etcd')
