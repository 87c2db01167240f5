# The trace analyser asks the library's policy and option table, through functions that the shared
# library does not export. All of the policy is compiled in, parser included, so that its structures
# never pass between two builds.
policy_and_options = files(
  '../../src/libb4ns/policy/config.c',
  '../../src/libb4ns/policy/egress.c',
  '../../src/libb4ns/policy/flags.c',
  '../../src/libb4ns/policy/policy.c',
  '../../src/libb4ns/policy/values.c',
  '../../src/libb4ns/policy/verdict.c',
  '../../src/libb4ns/sockopts/option_table.c',
)

b4nsctl = executable('b4nsctl',
  'main.c',
  'report.c',

  'check/check.c',
  'check/optional.c',
  'check/programs.c',
  'check/required.c',

  'status/diag.c',
  'status/entries.c',
  'status/holders.c',
  'status/process.c',
  'status/status.c',
  'status/status_text.c',

  'trace/analysis.c',
  'trace/analyze.c',
  'trace/analyze_text.c',
  'trace/copies.c',
  'trace/history.c',
  'trace/observe.c',
  'trace/prediction.c',
  'trace/record.c',
  'trace/services.c',
  'trace/task.c',
  'trace/trace.c',

  policy_and_options,
  dependencies: [worker_dep, libcap, libcjson, libmnl, libseccomp],
  install: true,
  install_rpath: program_rpath,
)
