project('b4ns', 'c',
  version: '0.4.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
helper_dir = get_option('libexecdir') / 'b4ns'
apparmor_dir = get_option('datadir') / 'apparmor/extra-profiles'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DB4NS_VERSION="@0@"'.format(meson.project_version()),
  '-DB4NS_HELPER_DIR="@0@"'.format(get_option('prefix') / helper_dir),
  cc.get_supported_arguments(
    '-Wformat=2', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes', '-Wundef', '-Wvla',
    '-Wno-missing-field-initializers', '-fstack-protector-strong',
    '-ffunction-sections', '-fdata-sections',
    # Our time goes in system calls, and this padding is a twentieth of the code.
    '-falign-functions=1', '-falign-jumps=1', '-falign-loops=1',
  ),
  language: 'c',
)
# Each program uses only a part of the code that they share.
add_project_link_arguments(cc.get_supported_link_arguments('-Wl,--gc-sections'), language: 'c')
# Packed relocations are smaller and load faster. The linker cannot tell whether the loader has them.
if cc.compiles('#include <features.h>\n_Static_assert(__GLIBC_PREREQ(2, 36), "");', name: 'glibc 2.36')
  add_project_link_arguments(cc.get_supported_link_arguments('-Wl,-z,pack-relative-relocs'),
    language: 'c')
endif

libseccomp = dependency('libseccomp', version: '>= 2.5.2')
libcap = dependency('libcap')
libmnl = dependency('libmnl')
libcjson = dependency('libcjson')

public_include = include_directories('include')
src_include = include_directories('src')

# Each of these may use those before it.
subdir('tools/allowlist')
subdir('src/base')
subdir('src/libb4ns')
subdir('src/cli')
subdir('src/peers')
subdir('src/events')
subdir('src/relay')
subdir('src/interface')
subdir('src/dns')
subdir('src/worker')
subdir('src/engine')
subdir('src/serve')
subdir('src/supervisor')
subdir('tools')
subdir('systemd')
subdir('apparmor')
subdir('man')
subdir('completions')
subdir('tests')
