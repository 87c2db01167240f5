cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

subdir('harness')
foreach dir : ['unit', 'isolation', 'programs', 'engines', 'bench']
  if import('fs').exists(dir / 'meson.build')
    subdir(dir)
  endif
endforeach
