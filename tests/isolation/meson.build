executable('puppet', 'puppet.c', include_directories: base_include,
  dependencies: dependency('threads'))
executable('naive', 'naive.c', include_directories: base_include, dependencies: libseccomp)
