# The parsers, which the unit tests link too.
ports_dep = declare_dependency(
  link_with: static_library('ports',
    'mappings.c',
    'pasta_arguments.c',
    'rootlessport_config.c',
    dependencies: [cli_dep, libcjson],
  ),
  include_directories: include_directories('.'),
  dependencies: [cli_dep, libcjson],
)

b4ns_ports = executable('b4ns-ports',
  'main.c',
  'offer.c',
  'pasta.c',
  'rootlessport.c',
  dependencies: ports_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
