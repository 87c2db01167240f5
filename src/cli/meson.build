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

libcli = static_library('cli',
  'flags.c',
  'helper_programs.c',
  'listen_socket.c',
  'log.c',
  'namespaces.c',
  'privileges.c',
  'runtime_dir.c',
  'service.c',
  'settings.c',
  'settings_file.c',
  'shortcut_flags.c',
  c_args: [
    '-DB4NS_HELPERS_FROM_BINDIR="@0@"'.format(prefix_from_bindir / helper_dir),
    '-DB4NS_APPARMOR_DIR="@0@"'.format(get_option('prefix') / apparmor_dir),
  ],
  dependencies: [base_dep, libb4ns_dep, libcap],
)

cli_dep = declare_dependency(link_with: libcli, dependencies: [base_dep, libb4ns_dep])
