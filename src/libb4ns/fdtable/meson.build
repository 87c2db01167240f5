libb4ns_sources += files(
  'fdtable.c',
)
