libb4ns_sources = base_sources + address_source + files(
  'accept.c',
  'addresses.c',
  'as_caller.c',
  'bind.c',
  'bindings.c',
  'call.c',
  'channel.c',
  'config.c',
  'connect.c',
  'context.c',
  'deputy.c',
  'dial.c',
  'doors.c',
  'dup.c',
  'egress.c',
  'epolls.c',
  'error.c',
  'fdtable.c',
  'filter.c',
  'handover.c',
  'holds.c',
  'identity.c',
  'insist.c',
  'journal.c',
  'kernel.c',
  'landlock.c',
  'loop.c',
  'memory.c',
  'merge.c',
  'names.c',
  'netns.c',
  'notify.c',
  'option_table.c',
  'paths.c',
  'plan.c',
  'policy.c',
  'policy_flags.c',
  'ports.c',
  'procfs.c',
  'profile.c',
  'race.c',
  'renumber.c',
  'replace.c',
  'restart.c',
  'routing.c',
  'runtime_service.c',
  'send.c',
  'setsockopt.c',
  'signals.c',
  'sock.c',
  'socket.c',
  'socketcall.c',
  'sockopts.c',
  'source.c',
  'stalled.c',
  'stand_in.c',
  'switch.c',
  'syscalls.c',
  'tally.c',
  'tasks.c',
  'traps.c',
  'udp.c',
  'unix_filter.c',
  'verdict.c',
  'words.c',
)
libb4ns_deps = [libseccomp, libmnl, libcjson]
public_include = include_directories('../../include')
version_script = meson.current_source_dir() / 'libb4ns.sym'

# The objects with all their symbols, for the archive and the tests.
libb4ns_internal = static_library('b4ns-internal', libb4ns_sources,
  include_directories: [public_include, base_include],
  dependencies: libb4ns_deps,
  override_options: for_size,
  c_args: '-fno-lto', # objcopy cannot hide a symbol in compiler IR
  pic: true,
)

libb4ns = shared_library('b4ns', libb4ns_sources,
  include_directories: [public_include, base_include],
  dependencies: libb4ns_deps,
  override_options: for_size,
  c_args: whole_program + cc.get_supported_arguments('-fno-semantic-interposition'),
  link_args: whole_program + ['-Wl,--version-script=' + version_script],
  link_depends: 'libb4ns.sym',
  version: meson.project_version(),
  install: true,
)

# An archive has no version script, so it gets one object in which only b4ns_ names are global.
linked = custom_target('linked',
  input: libb4ns_internal,
  output: 'linked.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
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

libb4ns_internal_dep = declare_dependency(
  link_with: libb4ns_internal,
  include_directories: [public_include, base_include, include_directories('.')],
  dependencies: libb4ns_deps,
)

install_headers('../../include/b4ns.h')
import('pkgconfig').generate(
  name: 'b4ns',
  libraries: '-L${libdir} -lb4ns',
  requires_private: libb4ns_deps,
  description: 'Host sockets for rootless containers, through seccomp user notification',
)
