# The interface of a container whose only network is b4ns.
libinterface = static_library('interface',
  'changes.c',
  'device.c',
  'host.c',
  'interface.c',
  'mirror.c',
  dependencies: [relay_dep],
)

interface_dep = declare_dependency(link_with: libinterface, dependencies: [relay_dep])
