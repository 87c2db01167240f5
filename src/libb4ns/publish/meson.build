libb4ns_sources += files(
  'bind_inside.c',
  'bindings.c',
  'forwarding.c',
  'host_listeners.c',
  'inner_listeners.c',
  'loopback_warning.c',
  'ports.c',
  'published.c',
  'source.c',
  'waiting.c',
)
