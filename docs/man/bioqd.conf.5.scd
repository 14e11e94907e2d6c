bioqd.conf(5) "bioqd @PACKAGE_VERSION@"

# NAME

bioqd.conf - the drives and exports of bioqd

# SYNOPSIS

_@sysconfdir@/bioqd.conf_

# DESCRIPTION

A _drive_ is a disk that *bioqd*(8) holds and schedules. An _export_ is all of a drive
or a range of it, offered as a block device or to NBD clients. *bioqctl init* prints
the sections for a disk, *bioqd --config* _FILE_ *--check* checks the file, and
*systemctl reload bioqd* applies it.

The file has lines of _KEY_ = _VALUE_ under these headings:

*[daemon]*
	The sockets, and who may use them.

*[defaults]*
	Keys for every drive or export that does not set them itself.

*[drive* _NAME_*]*, *[export* _NAME_*]*
	One of each for every drive and export. A name has up to 63 ASCII letters,
	digits and *\_.:+@-*, and begins with a letter or digit.

A comment begins with *#* or *;* at the start of a line or after a blank. A value may
be in quotes. In sizes, K, M, G and T are powers of 1024. Times take a unit: *80ms*,
*5s*.

# KEYS

A key marked _Live_ can change while requests flow, by a reload or *bioqctl set*.

@GENERATED@

# EXAMPLE

One disk shared by a database and backups that yield to it:

```
[drive bay1]
path = /dev/disk/by-id/ata-EXAMPLE
latency_target = 80ms

[export db]
drive = bay1
via = ublk
partition = 1

[export backup]
drive = bay1
via = nbd
partition = 2
class = idle
```

# SEE ALSO

*bioqd*(8), *bioqctl*(8), _@docdir@/docs/configuration.md_
