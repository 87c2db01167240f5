executable('without', 'without.c', dependencies: libseccomp)
executable('b4ns-planted', 'planted.c', dependencies: libb4ns_internal_dep)
