libb4ns_sources += files(
  'config.c',
  'egress.c',
  'flags.c',
  'policy.c',
  'unix_path.c',
  'verdict.c',
  'words.c',
)
