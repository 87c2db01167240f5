# b4ns-run dresses its own namespace with the same code.
network_dep = declare_dependency(
  link_with: static_library('network', 'network.c', dependencies: [common_dep, libmnl]),
  include_directories: include_directories('.'),
  dependencies: common_dep,
)

b4ns_dns = executable('b4ns-dns', 'main.c',
  dependencies: network_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
