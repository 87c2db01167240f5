# The recorder: --events, --learn and b4ns-run's summary.
libevents = static_library('events',
  'json_line.c',
  'learn.c',
  'output.c',
  'recorder.c',
  'recording.c',
  'rule_text.c',
  'spool.c',
  'summary.c',
  allowlist.process('recorder.syscalls'),
  dependencies: [cli_dep],
)

events_dep = declare_dependency(link_with: libevents, dependencies: [cli_dep])
