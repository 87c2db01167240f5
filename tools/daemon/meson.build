libmicrohttpd = dependency('libmicrohttpd', version: '>= 0.9.74', required: get_option('daemon'))
aliases = {'bypass4netns': 'b4ns-supervisor'}

if libmicrohttpd.found()
  b4nsd = executable('b4nsd', 'api.c', 'children.c', 'main.c', 'spec.c',
    dependencies: [worker_dep, libcjson, libmicrohttpd],
    install: true,
    install_rpath: program_rpath,
  )
  aliases += {'bypass4netnsd': 'b4nsd'}

  # In the build tree too, it finds the supervisor beside itself.
  custom_target('supervisor-link',
    output: 'b4ns-supervisor',
    command: ['ln', '-sf', '../../src/supervisor/b4ns-supervisor', '@OUTPUT@'],
    build_by_default: true,
  )
endif

if get_option('bypass4netns_names')
  foreach name, target : aliases
    install_symlink(name, pointing_to: target, install_dir: get_option('bindir'))
  endforeach
endif
