libb4ns_sources += files(
  'epolls.c',
  'memory.c',
  'notify.c',
  'renumber.c',
  'switch.c',
  'tasks.c',
)
