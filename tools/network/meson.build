network_dep = declare_dependency(
  link_with: static_library('survey',
    'topology.c', 'firewall.c', 'forwarders.c', 'links.c', 'nftables.c', 'forwarder_options.c',
    'probe_rule.c',
    dependencies: engine_dep,
  ),
  include_directories: include_directories('.'),
  dependencies: engine_dep,
)

executable('b4ns-network', 'main.c', allowlist.process('network.syscalls'),
  dependencies: network_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
