option_table_source = files('option_table.c')
libb4ns_sources += [option_table_source, files('sockopts.c')]
