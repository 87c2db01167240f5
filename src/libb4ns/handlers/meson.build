libb4ns_sources += files(
  'bind.c',
  'connect.c',
  'descriptors.c',
  'landlock.c',
  'listen.c',
  'names.c',
  'options.c',
  'routes.c',
  'socket.c',
  'socket_ops.c',
)
