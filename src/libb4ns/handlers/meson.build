libb4ns_sources += files(
  'bind.c',
  'connect.c',
  'dup.c',
  'landlock.c',
  'names.c',
  'socket.c',
)
