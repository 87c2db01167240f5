# The trace analyser asks the library's policy and option table, through functions that the shared
# library does not export. All of the policy is linked in, parser included, so that its structures
# never pass between two builds.
policy_and_options = libb4ns_internal.extract_objects(policy_sources, option_table_source)

b4nsctl = executable('b4nsctl',
  'command.c',
  'main.c',
  'report.c',

  'check/check.c',
  'check/container.c',
  'check/engine.c',
  'check/optional.c',
  'check/programs.c',
  'check/required.c',

  'podman/changes.c',
  'podman/config.c',
  'podman/disable.c',
  'podman/drop_in.c',
  'podman/enable.c',
  'podman/lookup.c',
  'podman/setup.c',
  'podman/subcommand.c',
  'podman/toml.c',

  'status/diag.c',
  'status/entries.c',
  'status/holders.c',
  'status/names.c',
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
  objects: policy_and_options,
  include_directories: libb4ns_private_include,
  dependencies: [worker_dep, libcap, libcjson, libmnl, libseccomp],
  install: true,
  install_rpath: program_rpath,
)
