libb4ns_sources += files(
  'callbacks.c',
  'channel.c',
  'context.c',
  'dispatch.c',
  'handover.c',
  'journal.c',
  'kernel.c',
  'loop.c',
  'policy_query.c',
  'recovery.c',
)
