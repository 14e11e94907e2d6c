bioqctl(8) "bioqd @PACKAGE_VERSION@"

# NAME

bioqctl - watch and steer bioqd

# SYNOPSIS

*bioqctl* [_OPTION_]... _COMMAND_ [_ARGUMENT_]...

# DESCRIPTION

*bioqctl* shows how long the requests of *bioqd*(8) take and what they wait for, and
changes its settings. *init*, *devices*, *report* and *replay* work with no daemon
running. The others need access to its control socket, which by default only root has.

# OPTIONS

These may come before or after the command.

*--control* _SOCKET_
	The daemon's control socket. The default is _/run/bioqd/control_.

*--json*
	Prints one JSON object a line.

*-H*
	Prints no headings, and a tab between columns.

*-p*
	Prints numbers without units: bytes, and microseconds.

*-h*, *--help*
	Prints the usage; after a command, that command's.

*--version*
	Prints the version.

# COMMANDS

@GENERATED@

# EXIT STATUS

0 for success, 1 for a failure, and 2 for wrong usage.

# EXAMPLES

Put bioqd in front of a disk that is not mounted:

```
bioqctl init /dev/sdb >>@sysconfdir@/bioqd.conf
systemctl reload bioqd
```

Record half a minute of requests, and draw them:

```
bioqctl --json trace --duration 30s >trace.json
bioqctl report trace.json -o report.html
```

# SEE ALSO

*bioqd*(8), *bioqd.conf*(5), _@docdir@/docs/monitoring.md_
