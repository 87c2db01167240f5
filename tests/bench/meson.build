foreach name, program : {
  'early': {'with': ['yardstick.c'], 'needs': [libseccomp]},
  'idlers': {},
  'load': {'with': ['crowded.c', 'datagrams.c', 'inside.c', 'names.c']},
  'server': {'needs': [dependency('threads')]},
  'stopwatch': {},
  'switcher': {'with': ['yardstick.c'], 'needs': [libseccomp]},
}
  executable('bench-' + name, name + '.c', program.get('with', []),
    include_directories: src_include,
    dependencies: program.get('needs', []),
    override_options: uninstrumented,
  )
endforeach
