executable('soak-crowd', 'crowd.c',
  include_directories: [src_include, include_directories('../bench')],
  dependencies: dependency('threads'),
  override_options: uninstrumented,
)
