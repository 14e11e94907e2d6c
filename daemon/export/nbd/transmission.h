/* transmission.h - the inside of a connection, on its drive's thread.
 *
 *   socket -> receive.c -> the drive -> reply.c -> socket       connection.c runs the two
 *
 * A request goes to the drive as one or more pieces.  All of them are submitted before the next
 * request is looked at, so the drive's overlap gate sees them in arrival order.  A finished piece
 * then doubles as its part of the reply, and is sent straight from the drive's buffer.
 *
 * The ring only reports that the socket is ready; the bytes move in calls that never wait.  So the
 * kernel never holds a buffer, and one from a dead connection can go back to the pool at once.
 */
#pragma once

#include "daemon/engine/client.h"
#include "daemon/export/nbd/connection.h"

constexpr int PIECES_MAX = 512; /* four times the kernel client's queue; more wait in the socket */
constexpr int INPUT_BYTES = 256 * KIB;

/*
 * Reads larger than a piece
 *
 * A structured reply sends each piece as it comes, and an error at any time.  A simple reply, or
 * one that must not be fragmented, promises success ahead of its data, and the only way to take
 * that back is to hang up, which would cost the kernel client its whole device for one bad sector.
 * So such a read is gathered before it is answered.  If the client's share of the pool cannot hold
 * it, it is read through once to see that it can be, and again to send it.
 *
 *   GATHERED --out of buffers--> PROBED --no error--> STREAMED
 */
enum delivery {
	PIECEWISE,
	GATHERED,
	PROBED,
	STREAMED,
};

TAILQ_HEAD(pieces, piece);

struct request {
	uint64_t cookie;
	uint64_t offset; /* in the export */
	uint32_t bytes;
	enum nbd_command command;
	uint16_t flags;

	bool for_drive;		 /* false: it is answered without the drive */
	const char *explanation; /* of an error, for clients that can be told */
	enum delivery delivery;
	bool reply_begun;      /* STREAMED: it is too late for an error */
	uint32_t issued_bytes; /* submitted; or skipped, of a refused write */

	struct pieces held; /* GATHERED and STREAMED: those not yet queued, in order */
	struct io_group group;
	SLIST_ENTRY(request) free_link;
};

struct piece {
	struct io io;
	struct request *request; /* until it is queued for sending */
	bool reserved;		 /* had its buffer before it was submitted */
	bool finished;

	/* What is left to send. */
	struct iovec head;
	struct iovec body;
	uint8_t header[NBD_CHUNK_HEADER_BYTES + 12];
	TAILQ_ENTRY(piece) link;
};

/* Distinguishes a slow peer from one that has stopped. */
struct stall {
	uint64_t since_ns; /* 0: not waiting for the peer */
	uint64_t moved_bytes;
};

struct connection {
	struct client client;
	struct loop *loop;
	struct transport transport;
	struct nbd_features features;
	char peer[64];

	bool closing; /* takes no new request, and answers the rest */
	bool got_disc;
	bool dead;  /* its peer has gone without NBD_CMD_DISC: nothing more is served */
	bool reset; /* the peer can receive no more */

	/* connection.c's. */
	struct loop_task task;
	struct loop_timer stop_timer;
	struct loop_op input_poll, output_poll, yield_op, cancellation;
	bool polling_input, polling_output, yielding;
	unsigned cancellations;
	uint64_t deep_until_ns; /* its peer has lately sent many requests without waiting */
	bool check_stall;	/* buffers are scarce, or the export is stopping */

	/* receive.c's. */
	int64_t budget_bytes;	 /* what it may still receive before it yields */
	struct request *current; /* not all of it has been submitted */
	struct piece *filling;	 /* waits for the rest of its payload */
	uint32_t filled_bytes;
	bool large_writes; /* the last request was one, and so the next may be */
	uint8_t *input;	   /* input_buffer; once the peer has closed, all that it left */
	size_t input_start, input_end;
	struct stall input_stall;

	/* reply.c's. */
	struct pieces output;
	bool output_blocked;
	struct stall output_stall;

	/* Slots are used from the front and reused newest first, so most pages stay untouched. */
	unsigned open_requests;
	unsigned reserved_inflight;
	unsigned requests_used, pieces_used;
	SLIST_HEAD(, request) free_requests;
	struct pieces free_pieces;
	struct request requests[PIECES_MAX];
	struct piece pieces[PIECES_MAX];
	uint8_t input_buffer[INPUT_BYTES];
};

static inline struct connection *connection_of(struct client *client)
{
	return container_of(client, struct connection, client);
}

/* connection.c */

/* Closes the socket both ways, as if the peer had.  `why` is for the log, and may be nullptr. */
void connection_hang_up(struct connection *connection, const char *why);

void stall_update(struct stall *stall, uint64_t moved_bytes, bool waiting, uint64_t now_ns);

/* request.c */

/* Decodes and checks a request.  nullptr if there is no free slot. */
[[nodiscard]] struct request *request_open(struct connection *connection, const uint8_t *header);

/* Frees the request, with the pieces that it holds. */
void request_close(struct connection *connection, struct request *request);
void request_release_held(struct connection *connection, struct request *request);

/* The request's next piece, with its range set.  nullptr if there is no free slot. */
[[nodiscard]] struct piece *piece_new(struct connection *connection, struct request *request);
void piece_free(struct connection *connection, struct piece *piece);

/* receive.c */

/* Takes in requests until it must wait for the socket, for room, or for another turn. */
void receive_requests(struct connection *connection);
void receive_abort(struct connection *connection);

/* leftovers.c */

/* The peer has closed its side.  True if the rest of its requests are now in `input`, to be served.
 */
[[nodiscard]] bool leftovers_adopt(struct connection *connection);

/* reply.c */

/* A piece is back from the drive. */
void reply_piece_done(struct connection *connection, struct piece *piece);

/* Queues the end of the request's answer in `piece`, and closes the request. */
void reply_finish(struct connection *connection, struct request *request, struct piece *piece);

/* Sends what is queued, until the socket is full. */
void reply_send(struct connection *connection);
