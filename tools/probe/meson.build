probe_parts = static_library('probe',
  'candidates.c',
  'confirmation.c',
  'discovery.c',
  'listeners.c',
  'network.c',
  'packet.c',
  'relays.c',
  dependencies: engine_dep,
)

probe_dep = declare_dependency(
  link_with: probe_parts,
  include_directories: include_directories('.'),
  dependencies: engine_dep,
)

b4ns_probe = executable('b4ns-probe', 'main.c', allowlist.process('probe.syscalls'),
  dependencies: probe_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
