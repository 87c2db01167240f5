# A sanitizer would make system calls of its own among those that a test asks for.
executable('syscall_agent', 'syscall_agent.c', include_directories: src_include,
  dependencies: dependency('threads'), override_options: ['b_sanitize=none'])
executable('naive', 'naive.c', include_directories: src_include, dependencies: libseccomp)
