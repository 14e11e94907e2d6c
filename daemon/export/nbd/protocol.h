/* protocol.h - the numbers and layouts of the NBD protocol.  All fields are big-endian. */
#pragma once

#include <bsd/sys/endian.h>

#include "lib/base.h"

constexpr uint64_t NBD_GREETING_MAGIC = 0x4e42444d41474943; /* "NBDMAGIC" */
constexpr uint64_t NBD_OPTION_MAGIC = 0x49484156454f5054;   /* "IHAVEOPT" */
constexpr uint64_t NBD_OPTION_REPLY_MAGIC = 0x3e889045565a9;
constexpr uint32_t NBD_REQUEST_MAGIC = 0x25609513;
constexpr uint32_t NBD_SIMPLE_REPLY_MAGIC = 0x67446698;
constexpr uint32_t NBD_CHUNK_MAGIC = 0x668e33ef;

constexpr uint64_t NBD_PAYLOAD_BYTES_MAX = 32 * MIB;

constexpr int NBD_STRING_BYTES_MAX = 4096;
constexpr int NBD_OPTION_HEADER_BYTES = 16; /* magic:8 option:4 length:4 */
constexpr int NBD_REQUEST_BYTES = 28; /* magic:4 flags:2 command:2 cookie:8 offset:8 length:4 */
constexpr int NBD_SIMPLE_REPLY_BYTES = 16; /* magic:4 error:4 cookie:8 */
constexpr int NBD_CHUNK_HEADER_BYTES = 20; /* magic:4 flags:2 type:2 cookie:8 length:4 */

enum nbd_handshake_flag : uint16_t {
	NBD_FIXED_NEWSTYLE = 1 << 0,
	NBD_NO_ZEROES = 1 << 1,
};

enum nbd_option : uint32_t {
	NBD_OPT_EXPORT_NAME = 1,
	NBD_OPT_ABORT = 2,
	NBD_OPT_LIST = 3,
	NBD_OPT_STARTTLS = 5,
	NBD_OPT_INFO = 6,
	NBD_OPT_GO = 7,
	NBD_OPT_STRUCTURED_REPLY = 8,
	NBD_OPT_LIST_META_CONTEXT = 9,
	NBD_OPT_SET_META_CONTEXT = 10,
};

enum nbd_option_reply : uint32_t {
	NBD_REP_ACK = 1,
	NBD_REP_SERVER = 2,
	NBD_REP_INFO = 3,
	NBD_REP_META_CONTEXT = 4,
};

/* Sent with NBD_REP_ERROR added. */
constexpr uint32_t NBD_REP_ERROR = 0x80000000;
enum nbd_refusal : uint32_t {
	NBD_REFUSE_UNSUPPORTED = 1,
	NBD_REFUSE_POLICY = 2,
	NBD_REFUSE_INVALID = 3,
	NBD_REFUSE_TLS_REQUIRED = 5,
	NBD_REFUSE_UNKNOWN = 6,
	NBD_REFUSE_TOO_BIG = 9,
};

enum nbd_info : uint16_t {
	NBD_INFO_EXPORT = 0,
	NBD_INFO_NAME = 1,
	NBD_INFO_BLOCK_SIZE = 3,
};

enum nbd_export_flag : uint16_t {
	NBD_HAS_FLAGS = 1 << 0,
	NBD_READ_ONLY = 1 << 1,
	NBD_SEND_FLUSH = 1 << 2,
	NBD_SEND_FUA = 1 << 3,
	NBD_ROTATIONAL = 1 << 4,
	NBD_SEND_TRIM = 1 << 5,
	NBD_SEND_WRITE_ZEROES = 1 << 6,
	NBD_SEND_DF = 1 << 7,
	NBD_CAN_MULTI_CONN = 1 << 8,
	NBD_SEND_CACHE = 1 << 10,
	NBD_SEND_FAST_ZERO = 1 << 11,
};

enum nbd_command : uint16_t {
	NBD_CMD_READ,
	NBD_CMD_WRITE,
	NBD_CMD_DISC,
	NBD_CMD_FLUSH,
	NBD_CMD_TRIM,
	NBD_CMD_CACHE,
	NBD_CMD_WRITE_ZEROES,
	NBD_CMD_BLOCK_STATUS,
	NBD_CMD_COUNT,
};

enum nbd_command_flag : uint16_t {
	NBD_CMD_FUA = 1 << 0,
	NBD_CMD_NO_HOLE = 1 << 1,
	NBD_CMD_DF = 1 << 2,
	NBD_CMD_REQ_ONE = 1 << 3,
	NBD_CMD_FAST_ZERO = 1 << 4,
};

enum nbd_chunk_flag : uint16_t {
	NBD_CHUNK_DONE = 1 << 0,
};

enum nbd_chunk : uint16_t {
	NBD_CHUNK_NONE = 0,
	NBD_CHUNK_DATA = 1,
	NBD_CHUNK_BLOCK_STATUS = 5,
	NBD_CHUNK_ERROR = 32769,
};

enum nbd_error : uint32_t {
	NBD_EPERM = 1,
	NBD_EIO = 5,
	NBD_EINVAL = 22,
	NBD_ENOSPC = 28,
	NBD_ENOTSUP = 95,
};

/* The one metadata context on offer.  Its id is the server's choice. */
#define NBD_ALLOCATION_CONTEXT "base:allocation"
constexpr int NBD_ALLOCATION_ID = 1;
constexpr int NBD_STATE_HOLE = 1 << 0;
constexpr int NBD_STATE_ZERO = 1 << 1;

/* What a handshake settles for the rest of the connection. */
struct nbd_features {
	bool structured_replies;
	bool allocation_context;
};
