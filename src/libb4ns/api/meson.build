libb4ns_sources += files(
  'channel.c',
  'context.c',
  'handover.c',
  'journal.c',
  'kernel.c',
  'loop.c',
  'policy_query.c',
)
