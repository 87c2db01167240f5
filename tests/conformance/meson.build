executable('async_close', 'async_close.c', dependencies: dependency('threads'), override_options: uninstrumented)
