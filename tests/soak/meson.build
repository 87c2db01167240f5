executable('soak-crowd', 'crowd.c',
  include_directories: [base_include, include_directories('../bench')],
  dependencies: dependency('threads'),
  override_options: uninstrumented,
)
