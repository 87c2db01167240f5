libcurl = dependency('libcurl', version: '>= 7.66.0', required: get_option('etcd'))
libresolv = cc.find_library('resolv', required: get_option('etcd').require(
  cc.has_header_symbol('resolv.h', 'b64_ntop', args: '-D_GNU_SOURCE'),
  error_message: 'b4ns-etcd needs b64_ntop, which this C library lacks'))
if not (libcurl.found() and libresolv.found())
  subdir_done()
endif

b4ns_etcd = executable('b4ns-etcd',
  'entries.c', 'exports.c', 'gateway.c', 'keys.c', 'lease.c', 'main.c', 'mirror.c', 'servers.c',
  allowlist.process('etcd.syscalls'),
  dependencies: [peers_dep, libcjson, libcurl, libresolv],
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
