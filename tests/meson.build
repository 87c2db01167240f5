cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

subdir('harness')
subdir('unit')
subdir('isolation')
subdir('engines')
subdir('bench')
subdir('storm')
subdir('local')
subdir('embedding')
