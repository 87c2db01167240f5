libb4ns_sources += files(
  'channel.c',
  'context.c',
  'handover.c',
  'kernel.c',
  'loop.c',
)
