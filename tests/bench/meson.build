foreach name, needs : {
  'load': [],
  'server': [dependency('threads')],
  'stopwatch': [],
  'switcher': [libseccomp],
}
  executable('bench-' + name, name + '.c',
    include_directories: src_include,
    dependencies: needs,
    override_options: uninstrumented,
  )
endforeach
