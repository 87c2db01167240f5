executable('greet', 'greet.c', link_args: '-static', override_options: ['b_sanitize=none'])
