# What the programs share. They find the library and their helpers relative to
# themselves, so an installed tree works under any prefix.
prefix_from_bindir = '.'
foreach _ : get_option('bindir').split('/')
  prefix_from_bindir = prefix_from_bindir / '..'
endforeach
program_rpath = '$ORIGIN' / prefix_from_bindir / get_option('libdir')
helper_rpath = '$ORIGIN'
foreach _ : helper_dir.split('/')
  helper_rpath = helper_rpath / '..'
endforeach
helper_rpath = helper_rpath / get_option('libdir')
if get_option('prefix') == '/usr' # the loader looks there anyway, and distributions forbid an rpath
  program_rpath = ''
  helper_rpath = ''
endif

privileges_source = files('privileges.c')
privileges_include = include_directories('.')

libcommon = static_library('common',
  'descriptors.c', 'dns.c', 'dns_helper.c', 'exchanges.c', 'flags.c', 'helper.c',
  'impatient.c', 'join.c', 'keeper.c', 'listener.c',
  'log.c', 'modes.c', 'neighbours.c', 'peers.c', 'relay.c', 'resolvers.c', 'runtime_dir.c',
  'service.c', 'settings.c', 'settings_file.c', 'status.c', 'worker.c',
  privileges_source,
  base_sources,
  c_args: whole_program + ['-DB4NS_HELPERS_FROM_BINDIR="@0@"'.format(prefix_from_bindir / helper_dir)],
  include_directories: base_include,
  override_options: for_size,
  dependencies: [libb4ns_dep, libcap],
)

common_dep = declare_dependency(
  link_with: libcommon,
  link_args: whole_program,
  include_directories: [base_include, include_directories('.')],
  dependencies: libb4ns_dep,
)

# Apart from the rest, since the supervisor has no use for it.
announcement_dep = declare_dependency(
  link_with: static_library('announcement', 'announcement.c', dependencies: [common_dep, libcjson]),
  dependencies: common_dep,
)
