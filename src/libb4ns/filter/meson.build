libb4ns_sources += files(
  'cubes.c',
  'filter.c',
  'install.c',
  'merge.c',
  'metadata.c',
  'profile.c',
  'syscalls.c',
  'traps.c',
)
