# The DNS relay.
libdns = static_library('dns',
  'dns.c',
  'dns_helper.c',
  'inside.c',
  'network.c',
  'queries.c',
  'relay.c',
  'resolvers.c',
  dependencies: [cli_dep],
)

dns_dep = declare_dependency(link_with: libdns, dependencies: [cli_dep])
