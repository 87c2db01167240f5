libb4ns_sources += files(
  'filter.c',
  'merge.c',
  'profile.c',
  'syscalls.c',
  'traps.c',
)
