b4ns_supervisor = executable('b4ns-supervisor',
  'adoption.c',
  'containers.c',
  'etcd_helper.c',
  'main.c',
  'pending.c',
  'profile.c',
  'start.c',
  'supervisor.c',
  dependencies: serve_dep,
  install: true,
  install_rpath: program_rpath,
)

# In the build tree, a program finds its helpers beside itself.
custom_target('memopen-link',
  output: 'b4ns-memopen',
  command: ['ln', '-sf', '../../tools/b4ns-memopen', '@OUTPUT@'],
  build_by_default: true,
)
