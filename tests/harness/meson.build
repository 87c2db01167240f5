executable('without', 'without.c', dependencies: libseccomp)
executable('b4ns-planted', 'planted.c', dependencies: libb4ns_internal_dep)
shared_module('leaky', 'leaky.c', c_args: '-fno-omit-frame-pointer', override_options: uninstrumented)

foreach guess, is_outside : {'outside': 'true', 'inside': 'false'}
  shared_library('guess-' + guess, 'fixed_guess.c',
    c_args: '-DIS_OUTSIDE=' + is_outside,
    link_whole: libb4ns_internal,
    include_directories: libb4ns_private_include,
    dependencies: [base_dep, libb4ns_deps],
    link_args: ['-Wl,--wrap=guess_is_outside', '-Wl,--version-script=' + version_script],
    override_options: 'b_lto=false', # --wrap works on undefined symbols
  )
endforeach
shared_module('no_udp_diag', 'no_udp_diag.c', override_options: uninstrumented)
