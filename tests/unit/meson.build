unit_support = static_library('unit', 'unit.c', 'bpf.c',
  dependencies: [libb4ns_internal_dep.partial_dependency(includes: true), cmocka, libseccomp, libcjson],
)

# What the tests link, and their names.
foreach group : [
  [libb4ns_internal_dep, ['filter', 'profile', 'handover', 'policy', 'rules', 'config', 'fdtable',
    'sockopts', 'switch', 'base', 'paths', 'add_rules']],
  [probe_dep, ['announcement', 'candidates', 'relays']],
  [relay_parts_dep, ['datagrams', 'names']],
  [network_dep, ['forwarders']],
  [ports_dep, ['forwarded_ports']],
]
  foreach name : group[1]
    test(name,
      executable('test_' + name, 'test_' + name + '.c',
        link_with: unit_support,
        dependencies: [group[0], cmocka, libseccomp, libcjson],
      ),
      suite: 'unit',
    )
  endforeach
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
