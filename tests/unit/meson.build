unit_support = static_library('unit', 'unit.c', 'bpf.c',
  dependencies: [libb4ns_internal_dep.partial_dependency(includes: true), cmocka, libseccomp, libcjson],
)

foreach name : ['filter', 'profile', 'handover', 'policy', 'rules', 'config', 'fdtable', 'sockopts', 'switch',
  'base', 'paths', 'add_rules']
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: unit_support,
      dependencies: [libb4ns_internal_dep, cmocka, libseccomp, libcjson],
    ),
    suite: 'unit',
  )
endforeach

foreach name : ['announcement', 'candidates', 'relays']
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: unit_support,
      dependencies: [probe_dep, cmocka, libseccomp],
    ),
    suite: 'unit',
  )
endforeach

foreach name : ['datagrams', 'names']
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: unit_support,
      dependencies: [relay_parts_dep, cmocka, libseccomp],
    ),
    suite: 'unit',
  )
endforeach

worker_syscalls = meson.project_source_root() / 'src/worker/worker.syscalls'
test('allowlist',
  executable('test_allowlist', 'test_allowlist.c', allowlist.process(files(worker_syscalls)),
    c_args: [
      '-DLIST_PATH="@0@"'.format(worker_syscalls),
      '-DLISTS_ARE_ON=@0@'.format((allowlist_arch != 'none').to_int()),
    ],
    link_with: unit_support,
    dependencies: [libb4ns_internal_dep, cmocka, libseccomp],
  ),
  suite: 'unit',
)

test('forwarders',
  executable('test_forwarders', 'test_forwarders.c',
    link_with: unit_support,
    dependencies: [network_dep, cmocka, libseccomp],
  ),
  suite: 'unit',
)

test('forwarded_ports',
  executable('test_forwarded_ports', 'test_forwarded_ports.c',
    link_with: unit_support,
    dependencies: [ports_dep, cmocka, libseccomp],
  ),
  suite: 'unit',
)
