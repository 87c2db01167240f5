libb4ns_sources += files(
  'config.c',
  'egress.c',
  'flags.c',
  'policy.c',
  'values.c',
  'verdict.c',
)
