AC_PREREQ([2.69])
AC_INIT([bioqd], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

dnl Before AC_PROG_CC, which would take the first gcc however old it is.
is_recent_compiler() {
	$[1] -E - >/dev/null 2>&1 <<END
#if __GNUC__ < 16 && __clang_major__ < 22
#error
#endif
END
}
for candidate in gcc gcc-16 clang clang-22; do
	AS_IF([test -z "$CC" && is_recent_compiler $candidate], [CC=$candidate])
done
AC_PROG_CC
AS_IF([! is_recent_compiler "$CC"], [AC_MSG_ERROR([bioqd needs GCC 16 or clang 22, or later, but $CC is version $($CC -dumpversion).
Install one (Debian 12 has clang-22), or name it: ./configure CC=clang-22])])
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
: "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED
PKG_PROG_PKG_CONFIG

dnl What GCC's -fhardened turns on, spelled out.  clang lacks that option, and GCC leaves out
dnl whatever a distribution's own flags mention, even if they ask for less.
HARDENING_CFLAGS="-fPIE -fstack-protector-strong -ftrivial-auto-var-init=zero"
AC_SUBST([HARDENING_CFLAGS])
AC_SUBST([HARDENING_LDFLAGS], ["-pie -Wl,-z,relro -Wl,-z,now"])

dnl BIOQ_HARDEN(FLAGS, [SOURCE]): adds the flags if they compile the source with no warning.
AC_DEFUN([BIOQ_HARDEN], [
	AC_MSG_CHECKING([whether to use $1])
	given_cflags=$CFLAGS
	CFLAGS="$CFLAGS -Werror $1"
	AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[$2]])],
		[AC_MSG_RESULT([yes]); HARDENING_CFLAGS="$HARDENING_CFLAGS $1"], [AC_MSG_RESULT([no])])
	CFLAGS=$given_cflags])

dnl Not every processor has these two.
BIOQ_HARDEN([-fstack-clash-protection])
BIOQ_HARDEN([-fcf-protection=full])
dnl Fortified calls need the optimizer, and would slip past a sanitizer's own checks.
BIOQ_HARDEN([-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3], [
#if !__OPTIMIZE__ || __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#error
#endif])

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
