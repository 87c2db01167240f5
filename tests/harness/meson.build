executable('without', 'without.c', dependencies: libseccomp)
