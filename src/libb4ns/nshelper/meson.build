libb4ns_sources += files(
  'identity.c',
  'nshelper.c',
  'stalled.c',
)
