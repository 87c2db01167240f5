# Serving a container that may have a network of its own, under a supervisor or b4ns-server.
libserve = static_library('serve',
  'kill.c',
  'peering.c',
  'probe_client.c',
  'serve.c',
  dependencies: [engine_dep, libcjson],
)

serve_dep = declare_dependency(link_with: libserve, dependencies: [engine_dep, libcjson])
