libb4ns_sources += files(
  'decision.c',
  'guess.c',
  'outbound.c',
  'runtime_service.c',
  'stats.c',
)
