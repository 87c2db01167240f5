executable('greet', 'greet.c', link_args: '-static', override_options: uninstrumented)
executable('embed', 'embed.c', dependencies: [base_dep, libb4ns_dep])
