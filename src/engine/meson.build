# What a worker knows of the network that an engine has given its container.
libengine = static_library('engine',
  'admission.c',
  'engine.c',
  'inspect.c',
  'netns_members.c',
  'network_helper.c',
  'paths.c',
  'reserving.c',
  'route.c',
  'syn_probe.c',
  dependencies: [worker_dep],
)

engine_dep = declare_dependency(link_with: libengine, dependencies: [worker_dep])
