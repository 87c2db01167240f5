foreach name : ['client', 'server']
  executable('storm-' + name, name + '.c',
    dependencies: dependency('threads'),
    override_options: uninstrumented,
  )
endforeach
