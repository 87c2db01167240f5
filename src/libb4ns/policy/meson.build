policy_sources = files(
  'config.c',
  'egress.c',
  'flags.c',
  'history.c',
  'policy.c',
  'values.c',
  'verdict.c',
)
libb4ns_sources += policy_sources
