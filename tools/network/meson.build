network_dep = declare_dependency(
  link_with: static_library('network',
    'firewall.c',
    'forwarder_options.c',
    'forwarders.c',
    'links.c',
    'nftables.c',
    'probe_rule.c',
    'topology.c',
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
