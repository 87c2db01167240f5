# How containers find each other.
libpeers = static_library('peers',
  'announcement.c',
  'token.c',
  'shortcuts.c',
  dependencies: [cli_dep, libcjson],
)

peers_dep = declare_dependency(link_with: libpeers, dependencies: [cli_dep, libcjson])
