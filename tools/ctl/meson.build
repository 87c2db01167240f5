b4nsctl = executable('b4nsctl',
  'analyze.c', 'check.c', 'diag.c', 'entries.c', 'fate.c', 'holders.c', 'main.c', 'observe.c',
  'record.c', 'services.c', 'status.c', 'trace.c', '../probe/enter.c', '../run/namespaces.c',
  include_directories: ['../dns', '../probe', '../run'],
  dependencies: [common_dep, libcap, libcjson, libmnl, libseccomp],
  install: true,
  install_rpath: program_rpath,
)
