executable('without', 'without.c', dependencies: libseccomp)
executable('b4ns-planted', 'planted.c', dependencies: libb4ns_internal_dep)
shared_module('leaky', 'leaky.c', c_args: '-fno-omit-frame-pointer', override_options: uninstrumented)
