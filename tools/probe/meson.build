probe_parts = static_library('probe',
  'discovery.c', 'candidates.c', 'listeners.c', 'network.c', 'relays.c', 'packet.c', 'confirmation.c',
  dependencies: [peers_dep, libmnl],
)

probe_dep = declare_dependency(
  link_with: probe_parts,
  include_directories: include_directories('.'),
  dependencies: peers_dep,
)

b4ns_probe = executable('b4ns-probe', 'main.c', allowlist.process('probe.syscalls'),
  dependencies: probe_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
