libb4ns_sources += files(
  'blocked_jobs.c',
  'identity.c',
  'nshelper.c',
  'server.c',
)
libb4ns_sources += allowlist.process('nshelper.syscalls')
