libb4ns_sources += files(
  'cubes.c',
  'filter.c',
  'merge.c',
  'metadata.c',
  'profile.c',
  'syscalls.c',
  'traps.c',
)
