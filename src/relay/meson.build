# A worker's end of b4ns-relay.
librelay = static_library('relay',
  'dns_sockets.c',
  'hosts.c',
  'lookups.c',
  'process.c',
  'relay.c',
  'resolvers.c',
  dependencies: [events_dep],
)

relay_dep = declare_dependency(link_with: librelay, dependencies: [events_dep])
