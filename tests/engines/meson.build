executable('greet', 'greet.c', link_args: '-static', override_options: uninstrumented)
executable('embed', 'embed.c', dependencies: [base_dep, libb4ns_dep])
executable('runtime', 'runtime.c', dependencies: [base_dep, libb4ns_dep, libseccomp])

executable('contexts', 'contexts.c',
  include_directories: src_include,
  dependencies: [libb4ns_dep, dependency('threads')],
)

# The tests build these through pkg-config. As targets, they have flags for clang-tidy.
foreach name : ['minimal', 'blocks']
  executable(name, '../../examples' / name + '.c',
    dependencies: [libb4ns_dep, libseccomp],
    build_by_default: false,
  )
endforeach
