libb4ns_sources = base_sources + files(
  'address.c',
  'addresses.c',
  'bind.c',
  'bindings.c',
  'call.c',
  'connect.c',
  'context.c',
  'deputy.c',
  'epolls.c',
  'error.c',
  'fdtable.c',
  'filter.c',
  'handover.c',
  'holds.c',
  'identity.c',
  'kernel.c',
  'memory.c',
  'names.c',
  'netns.c',
  'notify.c',
  'option_table.c',
  'policy.c',
  'policy_flags.c',
  'ports.c',
  'procfs.c',
  'profile.c',
  'race.c',
  'renumber.c',
  'replace.c',
  'restart.c',
  'setsockopt.c',
  'signals.c',
  'sock.c',
  'socketcall.c',
  'sockopts.c',
  'switch.c',
  'syscalls.c',
  'tasks.c',
  'traps.c',
)
libb4ns_deps = [libseccomp, libmnl, libcjson]
public_include = include_directories('../../include')
version_script = meson.current_source_dir() / 'libb4ns.sym'

libb4ns = both_libraries('b4ns', libb4ns_sources,
  include_directories: [public_include, base_include],
  dependencies: libb4ns_deps,
  link_args: '-Wl,--version-script=' + version_script,
  link_depends: 'libb4ns.sym',
  version: meson.project_version(),
  install: true,
)

libb4ns_dep = declare_dependency(
  link_with: libb4ns.get_shared_lib(),
  include_directories: public_include,
)

# For the unit tests, which also reach what the library does not export.
libb4ns_internal_dep = declare_dependency(
  link_with: libb4ns.get_static_lib(),
  include_directories: [public_include, base_include, include_directories('.')],
  dependencies: libb4ns_deps,
)

install_headers('../../include/b4ns.h')
import('pkgconfig').generate(libb4ns,
  description: 'Host sockets for rootless containers, through seccomp user notification',
)
