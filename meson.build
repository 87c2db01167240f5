project('b4ns', 'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
helper_dir = get_option('libexecdir') / 'b4ns'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DB4NS_VERSION="@0@"'.format(meson.project_version()),
  '-DB4NS_HELPER_DIR="@0@"'.format(get_option('prefix') / helper_dir),
  cc.get_supported_arguments(
    '-Wformat=2', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes', '-Wundef', '-Wvla',
    '-Wno-missing-field-initializers', '-fstack-protector-strong',
  ),
  language: 'c',
)

libseccomp = dependency('libseccomp', version: '>= 2.5.2')
libcap = dependency('libcap')
libmnl = dependency('libmnl')
libcjson = dependency('libcjson')

# A trapped call spends its time in the kernel, so our code is better small than fast.
for_size = get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []
whole_program = []
if for_size.length() != 0 and cc.get_id() == 'gcc'
  whole_program = cc.get_supported_arguments('-flto=auto', '-Oz', '-fno-asynchronous-unwind-tables')
endif
if for_size.length() != 0
  # Debuggers still find the frames, in the debug information. CFLAGS can ask for the tables back.
  add_project_arguments(
    cc.get_supported_arguments('-fno-asynchronous-unwind-tables', '-fno-plt'),
    '-ffunction-sections', '-fdata-sections',
    language: 'c',
  )
  add_project_link_arguments('-Wl,--gc-sections', language: 'c')
endif

subdir('src/base')
subdir('src/libb4ns')
subdir('src/common')
subdir('src/engine')
subdir('src/supervisor')
subdir('tools')
subdir('systemd')
subdir('man')
subdir('completions')
subdir('tests')
