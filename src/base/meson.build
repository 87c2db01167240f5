# What the library and the programs both need, and that knows nothing of b4ns.
base_sources = files('allowlist.c', 'fdpass.c')
address_source = files('address.c')
netlink_source = files('netlink.c')
base_include = include_directories('.')

# Their runtimes make system calls that no allowlist has.
if (get_option('b_sanitize') != 'none' or get_option('b_coverage')
    or get_option('c_args').contains('-fcoverage-mapping'))
  add_project_arguments('-DB4NS_INSTRUMENTED', language: 'c')
endif
