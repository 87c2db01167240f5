# Plumbing for the library and the programs. Each links only the objects that it uses.
libbase = static_library('base',
  'address.c',
  'allowlist.c',
  'child.c',
  'descriptors.c',
  'error.c',
  'fdpass.c',
  'file.c',
  'join.c',
  'netlink.c',
  'procfs.c',
  'retry.c',
  'routing.c',
  'sock.c',
  'sock_diag.c',
  'unix_path.c',
  include_directories: [public_include, src_include],
  dependencies: libmnl,
  c_args: '-fno-lto', # as in libb4ns_internal
  pic: true,
)

base_dep = declare_dependency(
  link_with: libbase,
  include_directories: [public_include, src_include],
  dependencies: libmnl,
)
