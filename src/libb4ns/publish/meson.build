libb4ns_sources += files(
  'bindings.c',
  'inner_listeners.c',
  'ports.c',
  'source.c',
)
