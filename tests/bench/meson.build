foreach name : ['load', 'server', 'stopwatch']
  executable('bench-' + name, name + '.c',
    include_directories: src_include,
    dependencies: dependency('threads'),
    override_options: uninstrumented,
  )
endforeach
