# test_fuzz.py builds these, with clang and the sanitizers, in a directory of its own.
if not (is_variable('b4ns_etcd') and is_variable('b4nsd'))
  subdir_done()
endif

ctl = {'objects': b4nsctl.extract_all_objects(recursive: false), 'from': 'ctl'}
relay = {'objects': relay_parts.extract_objects(relay_sources), 'from': 'relay'}
targets = {
  'address': {},
  'announcement': {},
  'config': {},
  'datagrams': relay,
  'dns': relay,
  'etcd': {'objects': b4ns_etcd.extract_objects('entries.c', 'keys.c', 'mirror.c'), 'from': 'etcd'},
  'flags': {},
  'handover': {},
  'metadata': {},
  'packet': {'objects': probe_parts.extract_objects('packet.c'), 'from': 'probe'},
  'peers': {},
  'procfs': {},
  'profile': {},
  'relay': relay,
  'resolvers': {},
  'spec': {'objects': b4nsd.extract_objects('spec.c'), 'from': 'daemon'},
  'status': ctl,
  'toml': ctl,
  'trace': ctl,
}

fs = import('fs')

# The controls: a target, with a copy of one source file in which a bug is planted.
foreach name, bug : {
  'flags': ['libb4ns/policy/flags.c', '/policy->settings = before->settings/d'],
  'metadata': ['cli/flags.c', 's|strlen(text) / 2 + 3|strlen(text) / 2 + 2|'],
}
  planted = custom_target(input: '../../src' / bug[0], output: 'planted-' + name + '.c',
    command: ['sed', bug[1], '@INPUT@'], capture: true)
  targets += {name + '-planted': {'sources': planted, 'from': '../src' / fs.parent(bug[0])}}
endforeach

fuzz_deps = [
  libb4ns_internal_dep, libcap, libresolv,
]
fuzz_support = static_library('fuzz', 'fuzz.c', 'policies.c',
  dependencies: fuzz_deps, build_by_default: false)
programs = []
foreach name, target : targets
  programs += executable(name, name.split('-')[0] + '.c', target.get('sources', []),
    objects: target.get('objects', []),
    include_directories: '../../tools' / target.get('from', '.'),
    link_with: [fuzz_support, libworker, libdns, librelay, libevents, libpeers, libcli],
    dependencies: fuzz_deps,
    link_args: [
      '-fsanitize=fuzzer',
      '-Wl,--allow-multiple-definition', # libFuzzer's main comes before b4nsctl's
      # A program keeps each flag for a reload, which over many inputs would fill the memory.
      '-Wl,--wrap=settings_apply,--defsym=__wrap_settings_apply=b4ns_policy_set',
    ],
    build_by_default: false,
  )
endforeach
alias_target('fuzzers', programs)
