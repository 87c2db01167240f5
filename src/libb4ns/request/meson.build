libb4ns_sources += files(
  'addresses.c',
  'as_caller.c',
  'call.c',
  'container.c',
  'file_kind.c',
  'netns.c',
  'pending.c',
  'race.c',
  'replace.c',
  'restart.c',
  'signals.c',
  'socket_state.c',
)
