b4ns_supervisor = executable('b4ns-supervisor',
  'arrivals.c', 'booking.c', 'containers.c', 'lineage.c', 'main.c', 'mirror.c', 'neighbourhood.c', 'prober.c',
  'profile.c', 'refusal.c', 'serve.c', 'supervisor.c',
  dependencies: [engine_dep, libcjson],
  install: true,
  install_rpath: program_rpath,
)

# In the build tree, a program finds its helpers beside itself.
custom_target('memopen-link',
  output: 'b4ns-memopen',
  command: ['ln', '-sf', '../../tools/b4ns-memopen', '@OUTPUT@'],
  build_by_default: true,
)
