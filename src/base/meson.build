# What the library and the programs both need, and that knows nothing of b4ns.
base_sources = files('fdpass.c')
base_include = include_directories('.')
