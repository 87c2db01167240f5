# test_32_bit.py makes the 32-bit build, since that needs a compiler that few machines have.
executable('calls', 'calls.c', include_directories: src_include,
  dependencies: dependency('threads'))
