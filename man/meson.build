scdoc = find_program('scdoc', required: get_option('man'), native: true)
if not scdoc.found()
  subdir_done()
endif

pages = [
  'b4ns-dns.1',
  'b4ns-memopen.1',
  'b4ns-network.1',
  'b4ns-oci.1',
  'b4ns-ports.1',
  'b4ns-probe.1',
  'b4ns-relay.1',
  'b4ns-run.1',
  'b4ns-server.1',
  'b4ns-supervisor.1',
  'b4nsctl.1',
  'b4ns-policy.5',
  'b4ns.7',
  'b4ns-sockopts.7',
  'man3/b4ns_context_attach.3',
  'man3/b4ns_context_new.3',
  'man3/b4ns_context_set_interface.3',
  'man3/b4ns_context_set_log.3',
  'man3/b4ns_context_set_names.3',
  'man3/b4ns_context_set_network.3',
  'man3/b4ns_context_set_paths.3',
  'man3/b4ns_context_set_rules.3',
  'man3/b4ns_context_set_shortcuts.3',
  'man3/b4ns_context_set_unix_filter.3',
  'man3/b4ns_fdtable_new.3',
  'man3/b4ns_filter_install.3',
  'man3/b4ns_filter_send.3',
  'man3/b4ns_handover_new.3',
  'man3/b4ns_journal_new.3',
  'man3/b4ns_policy_flags.3',
  'man3/b4ns_policy_new.3',
  'man3/b4ns_policy_reserve.3',
  'man3/b4ns_policy_would_connect.3',
  'man3/b4ns_server_attach.3',
  'man3/b4ns_server_find.3',
  'man3/b4ns_server_start.3',
  'man3/b4ns_sockopts_new.3',
  'man3/b4ns_switch_new.3',
  'man3/b4ns_version.3',
]
if libmicrohttpd.found()
  pages += 'b4nsd.1'
endif
if is_variable('b4ns_etcd')
  pages += 'b4ns-etcd.1'
endif

fs = import('fs')
render = find_program('render')

foreach source : pages
  page = fs.name(source)
  section = page.split('.')[1]
  directory = get_option('mandir') / 'man' + section
  custom_target(page,
    input: source + '.scd',
    output: page,
    command: [render, scdoc],
    feed: true,
    capture: true,
    install: true,
    install_dir: directory,
  )
  # Every other name in the NAME section becomes a link to the page.
  foreach name : fs.read(source + '.scd').split('# NAME')[1].split(' - ')[0].split(',')
    link = name.strip() + '.' + section
    if link != page
      install_symlink(link, pointing_to: page, install_dir: directory)
    endif
  endforeach
endforeach
