b4ns_dns = executable('b4ns-dns', 'main.c', allowlist.process('dns.syscalls'),
  dependencies: dns_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)
