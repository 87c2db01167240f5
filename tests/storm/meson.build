foreach name : ['client', 'server', 'timer']
  executable('storm-' + name, name + '.c',
    dependencies: dependency('threads'),
    override_options: uninstrumented,
  )
endforeach
