# The relay asks the library's policy about each flow, through functions that the shared library
# does not export. It parses the flags itself, so no structure passes between two builds.
relay_sources = files(
  'batch.c',
  'datagrams_in.c',
  'datagrams_out.c',
  'datagrams_publish.c',
  'datagrams_shared.c',
  'filter.c',
  'flows.c',
  'grants.c',
  'host_socket.c',
  'message.c',
  'packet.c',
  'queries.c',
  'query.c',
  'query_tcp.c',
  'query_udp.c',
  'reports.c',
  'rules.c',
)
relay_parts = static_library('relay-parts', relay_sources,
  objects: libb4ns_internal.extract_objects(policy_sources),
  include_directories: libb4ns_private_include,
  dependencies: [relay_dep, libmnl],
)

relay_parts_dep = declare_dependency(
  link_with: relay_parts,
  include_directories: [include_directories('.'), libb4ns_private_include],
  dependencies: [relay_dep, libmnl],
)

b4ns_relay = executable('b4ns-relay', 'main.c', allowlist.process('relay.syscalls'),
  dependencies: relay_parts_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
