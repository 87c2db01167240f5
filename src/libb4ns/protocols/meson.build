libb4ns_sources += files(
  'emulated_accept.c',
  'emulated_options.c',
  'set_option.c',
  'tcp_connect.c',
  'udp.c',
  'unix_filter.c',
)
