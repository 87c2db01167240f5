# The DNS relay.
libdns = static_library('dns',
  'dns.c',
  'dns_helper.c',
  'inside.c',
  'network.c',
  dependencies: [interface_dep],
)

dns_dep = declare_dependency(link_with: libdns, dependencies: [interface_dep])
