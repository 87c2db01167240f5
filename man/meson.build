scdoc = find_program('scdoc', required: get_option('man'), native: true)
if not scdoc.found()
  subdir_done()
endif

pages = ['b4ns-dns.1', 'b4ns-memopen.1', 'b4ns-probe.1', 'b4ns-run.1', 'b4ns-supervisor.1', 'b4nsctl.1', 'b4ns-policy.5', 'b4ns.7']
if libmicrohttpd.found()
  pages += 'b4nsd.1'
endif
if is_variable('b4ns_etcd')
  pages += 'b4ns-etcd.1'
endif

foreach page : pages
  custom_target(page,
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[1],
  )
endforeach
