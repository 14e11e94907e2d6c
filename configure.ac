AC_PREREQ([2.69])
AC_INIT([bioqd], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
: "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED
PKG_PROG_PKG_CONFIG

dnl BIOQ_NEED(VARIABLE, MODULE, DEBIAN-PACKAGE)
AC_DEFUN([BIOQ_NEED], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing $3"])])

dnl BIOQ_OPTIONAL(VARIABLE, FEATURE, MODULE, DEBIAN-PACKAGE, WHAT)
AC_DEFUN([BIOQ_OPTIONAL], [
	AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [leave out $5])], [], [with_$2=yes])
	AS_IF([test "$with_$2" != no], [
		BIOQ_NEED([$1], [$3], [$4 (or --without-$2)])
		AC_DEFINE([WITH_$1], [1], [Build with $5.])])
	AM_CONDITIONAL([WITH_$1], [test "$with_$2" != no])])

missing=
BIOQ_NEED([URING], [liburing >= 2.3], [liburing-dev])
BIOQ_NEED([NBD], [libnbd], [libnbd-dev])
BIOQ_NEED([INIH], [inih], [libinih-dev])
AC_CHECK_DECLS([ini_max_line], [], [], [[#include <stdbool.h>
#include <ini.h>]])
BIOQ_NEED([JSON], [json-c], [libjson-c-dev])
BIOQ_NEED([BSD], [libbsd], [libbsd-dev])
BIOQ_NEED([SMARTCOLS], [smartcols], [libsmartcols-dev])
BIOQ_NEED([BLKID], [blkid], [libblkid-dev])
AC_CHECK_LIB([ev], [ev_run], [AC_SUBST([EV_LIBS], [-lev])], [missing="$missing libev-dev"])
BIOQ_OPTIONAL([TLS], [tls], [gnutls], [libgnutls28-dev], [NBD over TLS])
BIOQ_OPTIONAL([METRICS], [metrics], [libmicrohttpd], [libmicrohttpd-dev], [metrics over HTTP])
BIOQ_OPTIONAL([TOP], [top], [ncursesw], [libncurses-dev], [bioqctl top])
BIOQ_OPTIONAL([SYSTEMD], [systemd], [libsystemd], [libsystemd-dev], [systemd support])
AC_PATH_PROG([SCDOC], [scdoc])
AS_IF([test -z "$SCDOC"], [missing="$missing scdoc"])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([packages are missing; on Debian, install:$missing])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs libcmocka-dev])])

AM_CONDITIONAL([FUZZING], [echo "$CFLAGS" | grep -q fuzzer-no-link])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
