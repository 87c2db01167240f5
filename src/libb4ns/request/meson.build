libb4ns_sources += files(
  'addresses.c',
  'as_caller.c',
  'call.c',
  'netns.c',
  'pending.c',
  'race.c',
  'replace.c',
  'restart.c',
  'signals.c',
)
