libb4ns_sources += files(
  'emulated_accept.c',
  'emulated_options.c',
  'emulated_tcp.c',
  'move_inside.c',
  'non_ip.c',
  'other_ip.c',
  'set_option.c',
  'tcp.c',
  'tcp_connect.c',
  'udp.c',
  'udp_confine.c',
  'unix_filter.c',
)
