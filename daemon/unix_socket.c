/* A socket is made under a passing name with no permissions, and gets its real name only when its
 * owner and mode are right and it listens.
 */
#include "daemon/unix_socket.h"

#include <bsd/string.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/service.h"
#include "lib/settings/settings.h"
#include "lib/settings/units.h"

enum {
	PATH_BYTES_MAX = 100 /* the kernel's 107, less a dot and a process id in hex */
};

#define UNCHANGED ((id_t) - 1)

struct access {
	uid_t owner;
	gid_t group;
	mode_t mode;
};

static bool parse_id(const char *text, id_t *id)
{
	struct bioq_error unused;
	uint64_t number;

	if (bioq_parse_count(text, &number, &unused) || number >= UNCHANGED)
		return false;
	*id = (id_t)number;
	return true;
}

static int find_access(const struct listen_options *options, struct access *access,
		       struct bioq_error *error)
{
	*access = (struct access){ UNCHANGED, UNCHANGED, 0600 };
	if (options->owner && *options->owner) {
		const struct passwd *user = getpwnam(options->owner);

		if (user)
			access->owner = user->pw_uid;
		else if (!parse_id(options->owner, &access->owner))
			return bioq_fail(
				error, -EINVAL,
				"socket %s: there is no user \"%s\"; create it, or give its number",
				options->address, options->owner);
	}
	if (options->group && *options->group) {
		const struct group *group = getgrnam(options->group);

		access->mode = 0660;
		if (group)
			access->group = group->gr_gid;
		else if (!parse_id(options->group, &access->group))
			return bioq_fail(
				error, -EINVAL,
				"socket %s: there is no group \"%s\"; create it, or give its number",
				options->address, options->group);
	}
	return 0;
}

static int grant(const char *path, const struct access *access)
{
	return lchown(path, access->owner, access->group) || chmod(path, access->mode) ? -errno : 0;
}

static int explain(int code, const char *path, struct bioq_error *error)
{
	const char *cure = code == -ENOENT  ? "create its folder first"
			   : code == -EPERM ? "only root can give it another owner or group"
					    : "choose a folder that bioqd may write to";

	return bioq_fail(error, code, "cannot make socket %s: %s; %s", path, strerror(-code), cure);
}

static int new_socket(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd < 0 ? -errno : fd;
}

/* Returns 1 for a socket that a crash left behind, and 0 if there is nothing. */
static int find_leftover(const char *path, struct bioq_error *error)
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

	/* /run is empty after a boot, and this folder is nobody else's to make. */
	if (strcmp(folder, BIOQ_RUN_DIR) == 0 && mkdir(folder, 0755) && errno != EEXIST)
		return explain(-errno, path, error);
	return faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) ? explain(-errno, path, error)
								    : 0;
}

int unix_socket_check(const struct listen_options *options, bool ours, struct bioq_error *error)
{
	struct access access;
	int code = find_access(options, &access, error);

	if (code || ours || service_passed_path(options->address) >= 0)
		return code;
	code = prepare_folder(options->address, error);
	return code ? code : MIN(0, find_leftover(options->address, error));
}

static int listen_as(int fd, const char *path, const struct access *access, struct stat *made)
{
	struct sockaddr_un passing = { .sun_family = AF_UNIX };

	snprintf(passing.sun_path, sizeof(passing.sun_path), "%s.%x", path, (unsigned)getpid());

	/* bind() gives the name the mode of the descriptor. */
	if (fchmod(fd, 0) || bind(fd, (struct sockaddr *)&passing, sizeof(passing)))
		return -errno;

	int code = grant(passing.sun_path, access);

	if (!code && (listen(fd, SOMAXCONN) || lstat(passing.sun_path, made) ||
		      link(passing.sun_path, path)))
		code = -errno;
	unlink(passing.sun_path);
	return code;
}

/* The unit's SocketMode and SocketGroup hold, unless the configuration has its own wishes. */
static int adopt(int passed, const char *path, const struct access *access,
		 struct bioq_error *error)
{
	int code =
		access->owner == UNCHANGED && access->group == UNCHANGED ? 0 : grant(path, access);
	int fd = code ? code : service_borrow(passed);

	return fd < 0 ? explain(fd, path, error) : fd;
}

int unix_socket_open(struct unix_socket *name, const struct listen_options *options,
		     struct bioq_error *error)
{
	const char *path = options->address;
	int passed = service_passed_path(path);
	struct access access;
	int code = find_access(options, &access, error);

	if (code)
		return code;
	if (passed >= 0)
		return adopt(passed, path, &access, error);
	code = prepare_folder(path, error);
	if (!code)
		code = find_leftover(path, error);
	if (code < 0)
		return code;
	if (code && unlink(path))
		return explain(-errno, path, error);

	int fd = new_socket();

	if (fd < 0)
		return explain(fd, path, error);
	code = listen_as(fd, path, &access, &name->made);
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
