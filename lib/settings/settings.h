/* settings.h - what the user chose for the daemon, a drive and an export.
 *
 * The structures hold no pointers, so a thread hands settings to another by copying them.
 * An empty string means "not set".
 */
#pragma once

#include "lib/base.h"
#include "lib/error.h"

#define BIOQ_RUN_DIR "/run/bioqd"
#define BIOQ_DEFAULT_CONTROL BIOQ_RUN_DIR "/control"
#define BIOQ_DEFAULT_NBD BIOQ_RUN_DIR "/nbd"

constexpr int BIOQ_NAME_SIZE = 64;
constexpr int BIOQ_TEXT_SIZE = 1024;
constexpr int BIOQ_DRIVE_DEPTH_MAX = 256;

enum bioq_policy_id {
	BIOQ_POLICY_FIFO,
	BIOQ_POLICY_BIOQ,
	BIOQ_POLICY_ADAPTIVE,
	BIOQ_POLICY_COUNT,
};

enum bioq_class {
	BIOQ_CLASS_REALTIME,
	BIOQ_CLASS_NORMAL,
	BIOQ_CLASS_IDLE,
	BIOQ_CLASS_COUNT,
};

enum bioq_via {
	BIOQ_VIA_NBD,
	BIOQ_VIA_UBLK,
};

struct bioq_daemon_settings {
	char control[BIOQ_TEXT_SIZE];
	char nbd[BIOQ_TEXT_SIZE]; /* a comma-separated list of addresses */
	char metrics[BIOQ_TEXT_SIZE];
	char group[BIOQ_NAME_SIZE];
	char tls_certificates[BIOQ_TEXT_SIZE]; /* a directory */
	char tls_psk[BIOQ_TEXT_SIZE];	       /* a file */
	bool nbd_open_to_anyone;
	uint64_t max_connections;
};

struct bioq_drive_settings {
	char path[BIOQ_TEXT_SIZE];
	enum bioq_policy_id policy;
	uint64_t batch_size; /* 0: no limit */
	uint64_t latency_target_ns;
	uint64_t stream_floor_percent;
	uint64_t slice_ns;
	uint64_t max_wait_ns;
	uint64_t drive_depth; /* 0: the device's own */
	uint64_t buffer_limit_bytes;
};

/* What buffer_limit has above 32 MiB, up to this much, is kept for clients that hold no buffers. */
constexpr uint64_t BIOQ_BUFFER_RESERVE_BYTES_MAX = 96 * MIB;

static inline uint64_t bioq_buffer_reserve_bytes(uint64_t limit_bytes)
{
	return MIN(saturating_sub(limit_bytes, 32 * MIB), BIOQ_BUFFER_RESERVE_BYTES_MAX);
}

struct bioq_export_settings {
	char drive[BIOQ_NAME_SIZE];
	uint64_t weight;
	enum bioq_class io_class;
	uint64_t max_iops;	  /* 0: no limit */
	uint64_t max_bytes_per_s; /* 0: no limit */
	enum bioq_via via;
	uint64_t partition; /* 0: none */
	uint64_t offset_bytes;
	uint64_t size_bytes; /* 0: to the end of the drive */
	bool read_only;
	bool shared;
	char socket[BIOQ_TEXT_SIZE];
	char owner[BIOQ_NAME_SIZE];
	char group[BIOQ_NAME_SIZE];
	char allow[BIOQ_TEXT_SIZE]; /* a comma-separated list of TLS identities */
};

void bioq_drive_settings_init(struct bioq_drive_settings *settings);
void bioq_export_settings_init(struct bioq_export_settings *settings);

const char *bioq_policy_name(enum bioq_policy_id policy);
const char *bioq_class_name(enum bioq_class io_class);

/* Applies "KEY=VALUE" to whichever of the two has that key.  Either may be nullptr. */
[[nodiscard]] int bioq_settings_assign(struct bioq_drive_settings *drive,
				       struct bioq_export_settings *export, const char *assignment,
				       struct bioq_error *error);
