executable('greet', 'greet.c', link_args: '-static', override_options: uninstrumented)
executable('embed', 'embed.c', base_sources, include_directories: base_include, dependencies: libb4ns_dep)
