b4ns_server = executable('b4ns-server',
  'container.c',
  'main.c',
  'only_network.c',
  'proxy_hint.c',
  'startup.c',
  dependencies: serve_dep,
  install: true,
  install_dir: helper_dir,
  install_rpath: helper_rpath,
)

# In the build tree, it finds these helpers beside itself.
foreach name : ['dns', 'relay']
  custom_target(name + '-link',
    output: 'b4ns-' + name,
    command: ['ln', '-sf', '..' / name / 'b4ns-' + name, '@OUTPUT@'],
    build_by_default: true,
  )
endforeach
