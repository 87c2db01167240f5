libb4ns_sources += files(
  'duplicates.c',
  'epoll_list.c',
  'epolls.c',
  'memory.c',
  'notify.c',
  'renumber.c',
  'switch.c',
  'tasks.c',
)
