b4ns_memopen = executable('b4ns-memopen', 'memopen.c', base_sources, privileges_source,
  include_directories: [base_include, privileges_include],
  dependencies: libcap,
  install: true,
  install_dir: helper_dir,
)

subdir('dns')
subdir('network')

b4ns_run = executable('b4ns-run',
  'run/limits.c', 'run/main.c', 'run/namespaces.c', 'run/resolver_daemons.c', 'run/serve.c',
  dependencies: network_dep,
  install: true,
  install_rpath: program_rpath,
)

subdir('ctl')
subdir('oci')
subdir('daemon')
subdir('probe')
subdir('etcd')
