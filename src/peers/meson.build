# How one user's containers find each other. Users see these peers called neighbours; the code
# leaves that word to the kernel's table of link addresses.
libpeers = static_library('peers',
  'announcement.c',
  'shortcuts.c',
  'token.c',
  dependencies: [cli_dep, libcjson],
)

peers_dep = declare_dependency(link_with: libpeers, dependencies: [cli_dep, libcjson])
