executable('async_close', 'async_close.c', dependencies: dependency('threads'), override_options: uninstrumented)

# test_32_bit.py makes the 32-bit build, since that needs a compiler that few machines have.
executable('calls', 'calls.c', include_directories: src_include,
  dependencies: dependency('threads'))

foreach name : ['client', 'server', 'timer']
  executable('storm-' + name, name + '.c',
    dependencies: dependency('threads'),
    override_options: uninstrumented,
  )
endforeach
