/* A socket is made under a temporary name with no permissions, and gets its real name only when its
 * owner and mode are right and it listens.
 */
#include "daemon/listen/unix_socket.h"

#include <bsd/string.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/listen/systemd.h"

static constexpr int PATH_BYTES_MAX =
	100; /* the kernel's 107, less a dot and a process id in hex */

static int set_permissions(const char *path, const struct endpoint *endpoint)
{
	return lchown(path, endpoint->owner, endpoint->group) ||
			       chmod(path, endpoint->group == ID_UNCHANGED ? 0600 : 0660)
		       ? -errno
		       : 0;
}

static int explain(int code, const char *path, struct bioq_error *error)
{
	const char *hint = code == -ENOENT  ? "create its folder first"
			   : code == -EPERM ? "only root can give it another owner or group"
					    : "choose a folder that bioqd may write to";

	return bioq_fail(error, code, "cannot make socket %s: %s; %s", path, strerror(-code), hint);
}

static int new_socket(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd < 0 ? -errno : fd;
}

/* Returns 1 for a socket that a crash left behind, and 0 if there is nothing. */
static int find_stale_socket(const char *path, struct bioq_error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct stat status;

	if (lstat(path, &status))
		return errno == ENOENT ? 0 : explain(-errno, path, error);
	if (!S_ISSOCK(status.st_mode))
		return bioq_fail(error, -EEXIST,
				 "%s exists and is not a socket; remove it, or choose another path",
				 path);

	int fd = new_socket();

	if (fd < 0)
		return explain(fd, path, error);
	strlcpy(address.sun_path, path, sizeof(address.sun_path));

	int code = connect(fd, (struct sockaddr *)&address, sizeof(address)) ? -errno : 0;

	close(fd);
	if (code == -ECONNREFUSED)
		return 1;
	if (code == -EACCES)
		return explain(code, path, error);
	return bioq_fail(
		error, -EADDRINUSE,
		"socket %s is in use by a running program; stop it, or choose another path", path);
}

static int prepare_folder(const char *path, struct bioq_error *error)
{
	char copy[PATH_BYTES_MAX + 1];

	if (strlcpy(copy, path, sizeof(copy)) > PATH_BYTES_MAX)
		return bioq_fail(error, -ENAMETOOLONG,
				 "socket path %.200s is too long; use at most %d bytes", path,
				 PATH_BYTES_MAX);

	const char *folder = dirname(copy);

	/* /run is empty after a boot, and nobody else creates this folder. */
	if (strcmp(folder, BIOQ_RUN_DIR) == 0 && mkdir(folder, 0755) && errno != EEXIST)
		return explain(-errno, path, error);
	return faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) ? explain(-errno, path, error)
								    : 0;
}

int unix_socket_check(const char *path, struct bioq_error *error)
{
	if (systemd_socket_for_path(path) >= 0)
		return 0;

	int code = prepare_folder(path, error);

	return code ? code : MIN(0, find_stale_socket(path, error));
}

static int listen_as(int fd, const char *path, const struct endpoint *endpoint, struct stat *made)
{
	struct sockaddr_un temporary = { .sun_family = AF_UNIX };

	if (snprintf(temporary.sun_path, sizeof(temporary.sun_path), "%s.%x", path,
		     (unsigned)getpid()) >= (int)sizeof(temporary.sun_path))
		return -ENAMETOOLONG;

	/* bind() gives the name the mode of the descriptor. */
	if (fchmod(fd, 0) || bind(fd, (struct sockaddr *)&temporary, sizeof(temporary)))
		return -errno;

	int code = set_permissions(temporary.sun_path, endpoint);

	if (!code && (listen(fd, SOMAXCONN) || lstat(temporary.sun_path, made) ||
		      link(temporary.sun_path, path)))
		code = -errno;
	unlink(temporary.sun_path);
	return code;
}

/* The unit's SocketMode and SocketGroup hold, unless the configuration sets its own. */
static int adopt(int passed, const char *path, const struct endpoint *endpoint,
		 struct bioq_error *error)
{
	int code = endpoint->owner == ID_UNCHANGED && endpoint->group == ID_UNCHANGED
			   ? 0
			   : set_permissions(path, endpoint);
	int fd = code ? code : systemd_dup_socket(passed);

	return fd < 0 ? explain(fd, path, error) : fd;
}

int unix_socket_open(struct unix_socket *name, const struct endpoint *endpoint,
		     struct bioq_error *error)
{
	const char *path = endpoint->address;
	int passed = systemd_socket_for_path(path);

	if (passed >= 0)
		return adopt(passed, path, endpoint, error);

	int code = prepare_folder(path, error);

	if (!code)
		code = find_stale_socket(path, error);
	if (code < 0)
		return code;
	if (code && unlink(path))
		return explain(-errno, path, error);

	int fd = new_socket();

	if (fd < 0)
		return explain(fd, path, error);
	code = listen_as(fd, path, endpoint, &name->made);
	if (code) {
		close(fd);
		return explain(code, path, error);
	}
	strlcpy(name->path, path, sizeof(name->path));
	return fd;
}

void unix_socket_remove(const struct unix_socket *name)
{
	struct stat now;

	if (*name->path && lstat(name->path, &now) == 0 && now.st_dev == name->made.st_dev &&
	    now.st_ino == name->made.st_ino)
		unlink(name->path);
}
