# The lists are written for these two architectures, and are off on any other. They are also off
# with sanitizers or coverage, whose runtimes make system calls that no list has.
instrumented = (get_option('b_sanitize') != 'none' or get_option('b_coverage')
  or get_option('c_args').contains('-fcoverage-mapping'))
allowlist_arch = host_machine.cpu_family()
if (instrumented or allowlist_arch not in ['x86_64', 'aarch64']
    or host_machine.endian() != 'little' or cc.sizeof('long') != 8)
  allowlist_arch = 'none'
endif

# It runs during the build, so a cross build needs a compiler and libseccomp for the build machine.
compile_allowlist = executable('compile-allowlist', 'main.c',
  c_args: '-D_GNU_SOURCE',
  include_directories: src_include,
  dependencies: dependency('libseccomp', version: '>= 2.5.2', native: true),
  native: true,
)

# allowlist.process('NAME.syscalls') is a source file that defines NAME_allowlist.
allowlist = generator(compile_allowlist,
  arguments: [allowlist_arch, '@BASENAME@_allowlist', '@INPUT@'],
  output: '@BASENAME@_allowlist.c',
  capture: true,
)
