libcurl = dependency('libcurl', version: '>= 7.66.0', required: get_option('etcd'))
libresolv = cc.find_library('resolv', required: get_option('etcd')) # base64
if not (libcurl.found() and libresolv.found())
  subdir_done()
endif

b4ns_etcd = executable('b4ns-etcd',
  'entries.c', 'exports.c', 'gateway.c', 'lease.c', 'main.c', 'mirror.c', 'servers.c',
  dependencies: [announcement_dep, libcjson, libcurl, libresolv],
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
