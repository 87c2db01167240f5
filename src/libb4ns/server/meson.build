libb4ns_sources += files(
  'server.c',
  'spawn.c',
)
