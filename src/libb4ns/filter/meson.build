libb4ns_sources += files(
  'actions.c',
  'add_rules.c',
  'cubes.c',
  'filter.c',
  'install.c',
  'merge.c',
  'metadata.c',
  'profile.c',
  'syscalls.c',
  'traps.c',
)
