#include "lib/settings/table.h"

#define MEMBER(scope_name, structure, member)                                                      \
	.scope = (scope_name), .member_offset = offsetof(struct structure, member),                \
	.member_bytes = sizeof(((struct structure *)nullptr)->member)
#define DAEMON(member) MEMBER(BIOQ_SCOPE_DAEMON, bioq_daemon_settings, member)
#define DRIVE(member) MEMBER(BIOQ_SCOPE_DRIVE, bioq_drive_settings, member)
#define EXPORT(member) MEMBER(BIOQ_SCOPE_EXPORT, bioq_export_settings, member)

#define OPTIONAL_TEXT .type = BIOQ_TYPE_TEXT, .unset_word = "none"
#define YES_OR_NO .type = BIOQ_TYPE_BOOL
#define ONE_OF(names) .type = BIOQ_TYPE_CHOICE, .choices = (names)
#define NUMBER(kind, low, high) .type = BIOQ_TYPE_##kind, .min = (low), .max = (high)

/* Offsets are signed in the kernel, and the sum of two must not wrap. */
static constexpr uint64_t DRIVE_BYTES_MAX = UINT64_C(1) << 62;

static const char *const policy_names[] = {
	[BIOQ_POLICY_FIFO] = "fifo",
	[BIOQ_POLICY_BIOQ] = "bioq",
	[BIOQ_POLICY_ADAPTIVE] = "adaptive",
	nullptr,
};

static const char *const class_names[] = {
	[BIOQ_CLASS_REALTIME] = "realtime",
	[BIOQ_CLASS_NORMAL] = "normal",
	[BIOQ_CLASS_IDLE] = "idle",
	nullptr,
};

static const char *const via_names[] = {
	[BIOQ_VIA_NBD] = "nbd",
	[BIOQ_VIA_UBLK] = "ublk",
	nullptr,
};

/* clang-format off */
const struct bioq_setting bioq_settings[] = {
	{ "control", DAEMON(control), .type = BIOQ_TYPE_TEXT, .default_text = BIOQ_DEFAULT_CONTROL,
	  .help = "The Unix socket that bioqctl talks to." },
	{ "nbd", DAEMON(nbd), OPTIONAL_TEXT, .default_text = BIOQ_DEFAULT_NBD,
	  .help = "Where NBD clients connect: a comma-separated list of Unix socket paths and "
		  "HOST:PORT." },
	{ "metrics", DAEMON(metrics), OPTIONAL_TEXT, .default_text = "none",
	  .help = "The HOST:PORT that serves /metrics for Prometheus." },
	{ "group", DAEMON(group), OPTIONAL_TEXT, .default_text = "none",
	  .help = "A group that may use the daemon's Unix sockets, which then have mode 0660 "
		  "instead of 0600." },
	{ "tls_certificates", DAEMON(tls_certificates), OPTIONAL_TEXT, .default_text = "none",
	  .help = "A directory with ca-cert.pem, server-cert.pem and server-key.pem. NBD clients "
		  "on TCP must then use TLS and present a certificate from that CA." },
	{ "tls_psk", DAEMON(tls_psk), OPTIONAL_TEXT, .default_text = "none",
	  .help = "A file of pre-shared keys, as psktool writes it. NBD clients on TCP must then "
		  "use TLS with one of them." },
	{ "nbd_open_to_anyone", DAEMON(nbd_open_to_anyone), YES_OR_NO, .default_text = "no",
	  .help = "Allows NBD without TLS on addresses other than loopback. Whoever reaches the "
		  "port can then read and write the exports." },
	{ "max_connections", DAEMON(max_connections), NUMBER(COUNT, 1, 1000000), .default_text = "4096",
	  .help = "The maximum number of NBD connections." },

	{ "path", DRIVE(path), .type = BIOQ_TYPE_TEXT, .section_only = true,
	  .help = "A block device (best by its name in /dev/disk/by-id), a file, an NBD URI, or "
		  "emulated:MODEL." },
	{ "policy", DRIVE(policy), ONE_OF(policy_names), .default_text = "adaptive", .live = true,
	  .help = "How requests are ordered. adaptive tells light users from bulk jobs and "
		  "serves both; bioq is FreeBSD's batched sort; fifo keeps arrival order." },
	{ "batch_size", DRIVE(batch_size), NUMBER(COUNT, 0, 1000000), .default_text = "128", .live = true,
	  .help = "How many requests are sorted together before the batch closes. More saves "
		  "seeks and lets a request wait longer; 0 never closes a batch. adaptive adds "
		  "twice the number that are in flight." },
	{ "latency_target", DRIVE(latency_target_ns), NUMBER(DURATION, NS_PER_MS, 60 * NS_PER_S),
	  .default_text = "100ms", .live = true,
	  .help = "The latency to aim for when scattered (random) requests compete with streams. "
		  "A lower target costs the streams more seeks." },
	{ "stream_floor", DRIVE(stream_floor_percent), NUMBER(PERCENT, 1, 99), .default_text = "40%",
	  .live = true,
	  .help = "The share of the drive's time that streams keep, however many scattered "
		  "requests arrive." },
	{ "slice", DRIVE(slice_ns), NUMBER(DURATION, NS_PER_MS, 10 * NS_PER_S), .default_text = "250ms",
	  .live = true,
	  .help = "A stream's time slice when others are waiting. Longer slices lose less time to "
		  "seeks and make the other streams wait longer." },
	{ "max_wait", DRIVE(max_wait_ns), NUMBER(DURATION, 10 * NS_PER_MS, 600 * NS_PER_S),
	  .default_text = "5s", .live = true,
	  .help = "Every waiting flow is served within this time, whatever its class and weight, "
		  "and every request within about three times this. "
		  "Keep that well below the 30 s timeout of the kernel's NBD client." },
	{ "drive_depth", DRIVE(drive_depth), NUMBER(COUNT, 1, BIOQ_DRIVE_DEPTH_MAX),
	  .unset_word = "auto", .default_text = "auto", .live = true,
	  .help = "The maximum number of commands in flight on the drive. auto takes the device's "
		  "queue_depth, or else 32." },
	{ "buffer_limit", DRIVE(buffer_limit_bytes), NUMBER(BYTES, 4 * MIB, 4 * GIB),
	  .default_text = "128M",
	  .help = "The memory limit for this drive's data in flight. Clients wait when it is used up. What lies between 32M and 128M is a reserve, which only a crowd of clients touches." },

	{ "drive", EXPORT(drive), .type = BIOQ_TYPE_TEXT, .section_only = true,
	  .help = "The name of the drive that holds the export." },
	{ "via", EXPORT(via), ONE_OF(via_names), .default_text = "nbd",
	  .help = "How the export is reached: by NBD clients, or as a ublk block device." },
	{ "partition", EXPORT(partition), NUMBER(COUNT, 1, 65535), .unset_word = "none",
	  .default_text = "none", .section_only = true,
	  .help = "Exports this partition of the drive, in place of offset and size." },
	{ "offset", EXPORT(offset_bytes), NUMBER(BYTES, 0, DRIVE_BYTES_MAX), .default_text = "0",
	  .section_only = true,
	  .help = "Where on the drive the export starts; a multiple of the sector size." },
	{ "size", EXPORT(size_bytes), NUMBER(BYTES, 512, DRIVE_BYTES_MAX), .unset_word = "rest",
	  .default_text = "rest", .section_only = true,
	  .help = "The export's length; a multiple of the sector size. rest reaches to the end of "
		  "the drive." },
	{ "read_only", EXPORT(read_only), YES_OR_NO, .default_text = "no",
	  .help = "Refuses every kind of write." },
	{ "shared", EXPORT(shared), YES_OR_NO, .default_text = "no",
	  .help = "Lets this writable export overlap others that are also shared." },
	{ "weight", EXPORT(weight), NUMBER(COUNT, 1, 10000), .default_text = "100", .live = true,
	  .help = "The export's share of the drive's time, relative to the other busy exports of "
		  "its class." },
	{ "class", EXPORT(io_class), ONE_OF(class_names), .default_text = "normal", .live = true,
	  .help = "realtime goes before normal, and idle gets what is left." },
	{ "max_iops", EXPORT(max_iops), NUMBER(COUNT, 1, 10000000), .unset_word = "none",
	  .default_text = "none", .live = true,
	  .help = "The limit on requests per second, even on an idle drive." },
	{ "max_rate", EXPORT(max_bytes_per_s), NUMBER(RATE, 4 * KIB, 100 * GIB),
	  .unset_word = "none", .default_text = "none", .live = true,
	  .help = "The limit on bytes per second, even on an idle drive." },
	{ "socket", EXPORT(socket), OPTIONAL_TEXT, .default_text = "none", .section_only = true,
	  .help = "An NBD socket for this export alone. It is then reachable nowhere else." },
	{ "owner", EXPORT(owner), OPTIONAL_TEXT, .default_text = "none",
	  .help = "The user who owns the export's own socket." },
	{ "group", EXPORT(group), OPTIONAL_TEXT, .default_text = "none",
	  .help = "A group that may use the export's own socket." },
	{ "allow", EXPORT(allow), OPTIONAL_TEXT, .default_text = "none",
	  .help = "A comma-separated list of the TLS identities that may open the export. With "
		  "none, every client that reaches the socket may." },
};
/* clang-format on */

const char *bioq_policy_name(enum bioq_policy_id policy)
{
	return policy_names[policy];
}

const char *bioq_class_name(enum bioq_class io_class)
{
	return class_names[io_class];
}

const char *bioq_scope_name(enum bioq_scope scope)
{
	static const char *const names[BIOQ_SCOPE_COUNT] = { "daemon", "drive", "export" };

	return names[scope];
}
