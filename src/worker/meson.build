# The processes that serve one container.
libworker = static_library('worker',
  'channel.c',
  'decisions.c',
  'denials.c',
  'heap.c',
  'keeper.c',
  'names.c',
  'resolver_daemons.c',
  'senders.c',
  'status.c',
  'worker.c',
  allowlist.process('worker.syscalls'),
  dependencies: [dns_dep, peers_dep],
)

worker_dep = declare_dependency(link_with: libworker, dependencies: [dns_dep, peers_dep])
