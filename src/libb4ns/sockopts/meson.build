libb4ns_sources += files(
  'option_table.c',
  'sockopts.c',
)
