policy_sources = files(
  'config.c',
  'destination.c',
  'egress.c',
  'flags.c',
  'history.c',
  'names.c',
  'policy.c',
  'values.c',
  'verdict.c',
)
libb4ns_sources += policy_sources
