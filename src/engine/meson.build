# What a worker knows of the network that an engine has given its container.
engine_dep = declare_dependency(
  link_with: static_library('engine',
    'syn_probe.c', 'admission.c', 'engine.c', 'inspect.c', 'paths.c', 'route.c', 'sharers.c',
    'survey.c',
    address_source, netlink_source,
    c_args: whole_program,
    override_options: for_size,
    dependencies: [common_dep, libmnl],
  ),
  include_directories: include_directories('.'),
  dependencies: [common_dep, libmnl],
)
