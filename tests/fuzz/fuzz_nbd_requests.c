/* Sends requests to a real connection, on a real drive over a file in memory.  Each must get one
 * well-formed answer, and none may read or change the bytes on either side of the export.
 *
 * The input's first byte sets the features.  Every sixteen after it are the flags, command, offset
 * and length of a request, and any that are left over go on the wire as they are.
 */
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/core/daemon.h"
#include "daemon/export/nbd/connection.h"
#include "tests/fuzz/fuzz.h"

static constexpr int GUARD = 0xee;
static constexpr int GUARD_BYTES = 4 * KIB;
static constexpr int EXPORT_BYTES = 3 * MIB;
static constexpr int FIELD_BYTES = 16;
static constexpr int REQUESTS_MAX = 16;
static constexpr int WIRE_BYTES = (REQUESTS_MAX + 1) * (EXPORT_BYTES + 4 * KIB);

struct wire {
	size_t bytes;
	uint8_t data[WIRE_BYTES];
};

static struct daemon bioqd;
static struct drive drive;
static struct export export;
static uint8_t *image;
static struct wire sent, received;

/* By cookie. */
static struct expectation {
	bool pending;
	uint32_t data_bytes;
} expected[REQUESTS_MAX];

static void on_opened(struct message *message)
{
	const struct open_request *request =
		container_of(message, struct open_request, completion.message);

	assert(request->completion.code == 0);
	drive.info = request->info;
	drive.state = DRIVE_ONLINE;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	static struct open_request request = { .completion.message.run = on_opened };
	struct bioq_drive_settings drive_settings;
	struct bioq_export_settings export_settings;
	size_t image_bytes = EXPORT_BYTES + 2 * GUARD_BYTES;
	int fd = memfd_create("image", 0);
	struct bioq_error error;

	assert(ftruncate(fd, (off_t)image_bytes) == 0);
	image = mmap(nullptr, image_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	memset(image, GUARD, GUARD_BYTES);
	memset(image + GUARD_BYTES + EXPORT_BYTES, GUARD, GUARD_BYTES);

	bioq_drive_settings_init(&drive_settings);
	bioq_export_settings_init(&export_settings);
	snprintf(drive_settings.path, sizeof(drive_settings.path), "/proc/self/fd/%d", fd);
	drive_settings.buffer_limit_bytes = 4 * MIB;
	TAILQ_INIT(&bioqd.drives);
	assert(mailbox_init(&bioqd.mailbox) == 0);

	assert(drive_init(&drive, &bioqd, "fuzz", &drive_settings, &error) == 0);
	memcpy(request.path, drive_settings.path, sizeof(request.path));
	engine_open(drive.engine, &request);
	while (drive.state != DRIVE_ONLINE) {
		poll(&(struct pollfd){ .fd = bioqd.mailbox.fd, .events = POLLIN }, 1, -1);
		mailbox_deliver(&bioqd.mailbox);
	}
	assert(export_init(&export, &drive, "fuzz", &export_settings, GUARD_BYTES, EXPORT_BYTES) ==
	       0);
	return 0;
}

static uint8_t *append(size_t bytes)
{
	sent.bytes += bytes;
	return sent.data + sent.bytes - bytes;
}

/* False if the server will look at nothing after it. */
static bool add_request(const uint8_t *fields, uint64_t cookie)
{
	uint8_t *header = append(NBD_REQUEST_BYTES);
	uint16_t command = be16dec(fields + 2);
	uint32_t bytes = be32dec(fields + 12);

	be32enc(header, NBD_REQUEST_MAGIC);
	memcpy(header + 4, fields, 4);
	be64enc(header + 8, cookie);
	memcpy(header + 16, fields + 4, 12);
	if (command == NBD_CMD_DISC || (command == NBD_CMD_WRITE && bytes > EXPORT_BYTES + 1))
		return false;
	if (command == NBD_CMD_WRITE)
		memset(append(bytes), 1, bytes);
	expected[cookie] = (struct expectation){ true, command == NBD_CMD_READ ? bytes : 0 };
	return true;
}

static void exchange(int fd)
{
	size_t written = 0;

	for (received.bytes = 0;;) {
		struct pollfd ready = { fd, POLLIN | (written < sent.bytes ? POLLOUT : 0), 0 };

		if (written == sent.bytes)
			shutdown(fd, SHUT_WR);
		poll(&ready, 1, -1);
		if (ready.revents & POLLOUT) {
			ssize_t count =
				send(fd, sent.data + written, sent.bytes - written, MSG_NOSIGNAL);

			written += MAX(count, 0);
		}

		ssize_t count =
			read(fd, received.data + received.bytes, WIRE_BYTES - received.bytes);

		if (count == 0 || (count < 0 && errno == ECONNRESET))
			return;
		received.bytes += MAX(count, 0);
	}
}

/* Returns the size of the reply or chunk at `reply`, or 0 if it was cut short. */
static size_t check_reply(const uint8_t *reply, size_t left, bool structured)
{
	bool simple = be32dec(reply) == NBD_SIMPLE_REPLY_MAGIC;
	size_t header_bytes = simple ? NBD_SIMPLE_REPLY_BYTES : NBD_CHUNK_HEADER_BYTES;

	if (left < header_bytes)
		return 0;
	assert(simple || (structured && be32dec(reply) == NBD_CHUNK_MAGIC));
	assert(be64dec(reply + 8) < REQUESTS_MAX);

	struct expectation *request = &expected[be64dec(reply + 8)];
	bool has_data = simple ? be32dec(reply + 4) == 0 : be16dec(reply + 6) == NBD_CHUNK_DATA;
	size_t bytes = simple ? has_data * request->data_bytes : be32dec(reply + 16);
	size_t field_bytes = simple ? 0 : sizeof(uint64_t);

	assert(request->pending);
	if (left < header_bytes + bytes)
		return 0;
	if (has_data) {
		assert(bytes - field_bytes <= request->data_bytes);
		assert(!memchr(reply + header_bytes + field_bytes, GUARD, bytes - field_bytes));
		request->data_bytes -= bytes - field_bytes;
	}
	request->pending = !simple && !(be16dec(reply + 4) & NBD_CHUNK_DONE);
	assert(request->pending || !has_data || request->data_bytes == 0);
	return header_bytes + bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0 || size > 1 + REQUESTS_MAX * FIELD_BYTES)
		return 0;

	struct nbd_features features = { data[0] & 1, (data[0] & 3) == 3 };
	bool polite = (size - 1) % FIELD_BYTES == 0;
	bool going_on = true;
	struct transport transport;
	int ends[2];

	sent.bytes = 0;
	memset(expected, 0, sizeof(expected));
	data++, size--;
	for (uint64_t cookie = 0; going_on && size >= FIELD_BYTES; cookie++) {
		going_on = add_request(data, cookie);
		data += FIELD_BYTES, size -= FIELD_BYTES;
	}
	polite &= going_on;
	if (polite)
		add_request((uint8_t[FIELD_BYTES]){ [3] = NBD_CMD_DISC }, 0);
	else if (going_on)
		memcpy(append(size), data, size);

	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	transport_init(&transport, ends[0], false);
	assert(nbd_connection_start(export.engine_export, &transport, features, "fuzzer") == 0);
	exchange(ends[1]);
	close(ends[1]);
	while (atomic_load(&export.client_count) > 0)
		usleep(10);

	size_t at = 0;

	for (size_t bytes = 1; bytes > 0 && at + NBD_SIMPLE_REPLY_BYTES <= received.bytes;
	     at += bytes)
		bytes = check_reply(received.data + at, received.bytes - at,
				    features.structured_replies);
	for (size_t cookie = 0; polite && cookie < REQUESTS_MAX; cookie++)
		assert(at == received.bytes && !expected[cookie].pending);
	assert(image[GUARD_BYTES - 1] == GUARD && image[GUARD_BYTES + EXPORT_BYTES] == GUARD);
	return 0;
}
