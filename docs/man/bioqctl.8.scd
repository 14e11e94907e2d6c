bioqctl(8) "bioqd @PACKAGE_VERSION@"

# NAME

bioqctl - watch and steer bioqd

# SYNOPSIS

*bioqctl* [_OPTION_]... _COMMAND_ [_ARGUMENT_]...

# SEE ALSO

*bioqd*(8), *bioqd.conf*(5)
