# What the library calls, by how it fails: see inject.h. test_faults.py finds any that is missing.
wrapped = {
  'ALLOCATES': 'calloc fdopendir fopen64 getcwd malloc realloc reallocarray realpath seccomp_init strdup',
  'MAKES': '''accept4 asprintf clone epoll_create1 getifaddrs memfd_create mmap64 open64 openat64
    pipe2 socket socketpair timerfd_create''',
  'RETURNS_ERRNO': '''posix_spawn posix_spawn_file_actions_adddup2 posix_spawn_file_actions_addopen
    posix_spawn_file_actions_init posix_spawnattr_init posix_spawnp''',
  'RETURNS_MINUS_ERRNO': '''seccomp_arch_add seccomp_attr_set seccomp_export_bpf
    seccomp_rule_add_array seccomp_syscall_priority''',
  'ASKS': '''access bind chdir chroot connect dup2 dup3 epoll_ctl epoll_wait faccessat fchdir fcntl64 fstat64
    fstatat64 getpeername getsockname getsockopt ioctl listen madvise poll prctl pread64 preadv64
    process_vm_readv process_vm_writev ptrace pwritev64 read readlink readlinkat recv recvfrom recvmsg send sendmsg setns
    setsockopt stat64 syscall timerfd_settime unlinkat''',
  'READS': 'fread readdir64',
  'RELEASES': 'close closedir fclose free kill munmap shutdown waitpid',
}
wraps = []
wrappers = []
foreach kind, names : wrapped
  foreach name : names.split()
    wraps += '-Wl,--wrap=' + name
    wrappers += 'WRAP(@0@,@1@)'.format(name, kind)
  endforeach
endforeach

executable('faulty', 'faulty.c', 'holdings.c', 'inject.c', 'steps.c',
  c_args: '-DWRAPPERS=' + ' '.join(wrappers),
  link_args: [wraps, '-Wl,--no-gc-sections'], # a test looks for every wrapper
  dependencies: libb4ns_internal_dep,
  override_options: 'b_lto=false', # --wrap works on undefined symbols
)

executable('soak-crowd', 'crowd.c',
  include_directories: [src_include, include_directories('../bench')],
  dependencies: dependency('threads'),
  override_options: uninstrumented,
)
