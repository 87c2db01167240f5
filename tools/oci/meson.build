b4ns_oci = executable('b4ns-oci',
  'bridge.c',
  'bundle.c',
  'container.c',
  'defaults.c',
  'exec.c',
  'handovers.c',
  'invocation.c',
  'main.c',
  'nerdctl.c',
  'pod.c',
  'ports.c',
  'profile.c',
  'raw_json.c',
  'runtime.c',
  'service.c',
  'start_request.c',
  'supervisor.c',
  'watcher.c',
  allowlist.process('watcher.syscalls'),
  dependencies: [engine_dep, libcjson],
  install: true,
  install_rpath: program_rpath,
)

# An engine remembers a runtime's name but not its flags, so the name chooses what runs next.
foreach runtime : ['crun', 'runc']
  install_symlink('b4ns-oci-' + runtime, pointing_to: 'b4ns-oci', install_dir: get_option('bindir'))
endforeach

# Podman finds a runtime by name in its configuration alone.
configure_file(
  input: '50-b4ns.conf.in',
  output: '50-b4ns.conf',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: get_option('sysconfdir') / 'containers/containers.conf.d',
)
