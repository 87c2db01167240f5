b4ns_server = executable('b4ns-server',
  'container.c',
  'main.c',
  'only_network.c',
  'proxy_hint.c',
  'resolver_daemons.c',
  'startup.c',
  dependencies: serve_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)

# In the build tree, it finds this helper beside itself.
custom_target('dns-link',
  output: 'b4ns-dns',
  command: ['ln', '-sf', '../dns/b4ns-dns', '@OUTPUT@'],
  build_by_default: true,
)
