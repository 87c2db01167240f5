b4nsctl = executable('b4nsctl',
  'analyze.c', 'fate.c', 'main.c', 'observe.c', 'record.c', 'trace.c',
  dependencies: [common_dep, libcjson, libseccomp],
  install: true,
  install_rpath: program_rpath,
)
