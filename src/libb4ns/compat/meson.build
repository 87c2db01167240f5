libb4ns_sources += files(
  'send.c',
  'socketcall.c',
)
