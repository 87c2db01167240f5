unit_support = static_library('unit', 'unit.c', 'bpf.c',
  dependencies: [libb4ns_internal_dep.partial_dependency(includes: true), cmocka, libseccomp, libcjson],
)

foreach name : ['filter', 'profile', 'handover', 'policy', 'rules', 'config', 'fdtable', 'sockopts', 'switch',
  'allowlist', 'base', 'paths']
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

test('forwarders',
  executable('test_forwarders', 'test_forwarders.c',
    link_with: unit_support,
    dependencies: [network_dep, cmocka, libseccomp],
  ),
  suite: 'unit',
)
