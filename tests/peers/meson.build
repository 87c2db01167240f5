shared_module('unlisted', 'unlisted.c', name_prefix: '')
