cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

subdir('unit')

# The rest serve the lab, which runs among glibc's programs.
if cc.get_define('__GLIBC__', prefix: '#include <unistd.h>') == ''
  subdir_done()
endif

# For programs that only make calls: a sanitizer would slow them, and show nothing of b4ns.
uninstrumented = ['b_sanitize=none']

subdir('harness')
subdir('isolation')
if meson.is_cross_build() # tests/kernels needs no more
  subdir_done()
endif
subdir('engines')
subdir('bench')
subdir('conformance')
subdir('peers')
subdir('faults')
subdir('fuzz')
