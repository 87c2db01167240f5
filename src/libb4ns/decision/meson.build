libb4ns_sources += files(
  'decision.c',
  'runtime_service.c',
  'stats.c',
)
