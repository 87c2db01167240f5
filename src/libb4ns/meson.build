# Each layer may include those before it.
libb4ns_sources = []
subdir('fdtable')
subdir('sockopts')
subdir('switch')
subdir('policy')
subdir('filter')
subdir('server')
subdir('nshelper')
subdir('request')
subdir('publish')
subdir('decision')
subdir('protocols')
subdir('handlers')
subdir('compat')
subdir('api')

libb4ns_deps = [libseccomp, libmnl, libcjson]
libdl = dependency('dl') # part of glibc since 2.34
prefix_from_libdir = '.'
foreach _ : get_option('libdir').split('/')
  prefix_from_libdir = prefix_from_libdir / '..'
endforeach
version_script = meson.current_source_dir() / 'libb4ns.sym'

# The objects with all their symbols, for the archive and the tests.
libb4ns_internal = static_library('b4ns-internal', libb4ns_sources,
  dependencies: [base_dep, libb4ns_deps, libdl],
  c_args: [
    '-fno-lto', # objcopy cannot hide a symbol in compiler IR
    '-fno-semantic-interposition',
    '-DB4NS_HELPERS_FROM_LIBDIR="@0@"'.format(prefix_from_libdir / helper_dir),
  ],
  pic: true,
)

libb4ns = shared_library('b4ns',
  link_whole: libb4ns_internal,
  dependencies: [base_dep, libb4ns_deps, libdl],
  # Lazy binding is not async-signal-safe, and b4ns_server_enter must be.
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,now'],
  link_depends: 'libb4ns.sym',
  version: meson.project_version(),
  install: true,
)

# An archive has no version script, so it gets one object in which only b4ns_ names are global.
linked = custom_target('linked',
  input: [libb4ns_internal, libbase],
  output: 'linked.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
    '-Wl,--whole-archive', '@INPUT0@', '-Wl,--no-whole-archive', '@INPUT1@'],
)
exported = custom_target('exported',
  input: linked,
  output: 'b4ns.o',
  command: [find_program('objcopy'), '-w', '--keep-global-symbol=b4ns_*', '@INPUT@', '@OUTPUT@'],
)
static_library('b4ns', exported, link_language: 'c', install: true)

libb4ns_dep = declare_dependency(
  link_with: libb4ns,
  include_directories: public_include,
)

libb4ns_private_include = include_directories('.')
libb4ns_internal_dep = declare_dependency(
  link_with: libb4ns_internal,
  include_directories: libb4ns_private_include,
  dependencies: [base_dep, libb4ns_deps],
)

install_headers('../../include/b4ns.h')
foreach name : ['blocks', 'context', 'filter', 'policy', 'server']
  install_headers('../../include/b4ns' / name + '.h', subdir: 'b4ns')
endforeach
import('pkgconfig').generate(
  name: 'b4ns',
  libraries: '-L${libdir} -lb4ns',
  requires_private: libb4ns_deps,
  description: 'Host sockets for rootless containers, through seccomp user notification',
)

# In the build tree, the library finds the server beside itself.
custom_target('server-link',
  output: 'b4ns-server',
  command: ['ln', '-sf', '../../tools/server/b4ns-server', '@OUTPUT@'],
  build_by_default: true,
)
