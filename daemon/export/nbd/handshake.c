#include "daemon/export/nbd/handshake.h"

#include <stdlib.h>
#include <string.h>

static constexpr int EXPORT_NAME_PADDING_BYTES = 124;
static constexpr unsigned PREFERRED_BLOCK_BYTES = 4096;

/* Takes an option's data apart.  Reading past the end sets `malformed`, and yields zeroes. */
struct reader {
	const uint8_t *next;
	size_t left;
	bool malformed;
};

struct string {
	char text[NBD_STRING_BYTES_MAX + 1];
};

static const uint8_t *take(struct reader *reader, size_t bytes)
{
	if (bytes > reader->left)
		reader->malformed = true;
	if (reader->malformed)
		return nullptr;
	reader->next += bytes;
	reader->left -= bytes;
	return reader->next - bytes;
}

static uint32_t take_number(struct reader *reader, size_t bytes)
{
	const uint8_t *number = take(reader, bytes);

	if (!number)
		return 0;
	return bytes == sizeof(uint16_t) ? be16dec(number) : be32dec(number);
}

static void take_text(struct reader *reader, size_t bytes, struct string *string)
{
	const uint8_t *text = take(reader, bytes);

	if (!text || bytes > NBD_STRING_BYTES_MAX || memchr(text, '\0', bytes)) {
		reader->malformed = true;
		bytes = 0;
	} else {
		memcpy(string->text, text, bytes);
	}
	string->text[bytes] = '\0';
}

static void take_string(struct reader *reader, struct string *string)
{
	take_text(reader, take_number(reader, 4), string);
}

static void put(struct nbd_handshake *handshake, const void *data, size_t bytes)
{
	size_t needed = handshake->output_bytes + bytes;

	if (needed > handshake->output_capacity) {
		uint8_t *larger = realloc(handshake->output, 2 * needed);

		if (!larger) {
			handshake->out_of_memory = true;
			return;
		}
		handshake->output = larger;
		handshake->output_capacity = 2 * needed;
	}
	memcpy(handshake->output + handshake->output_bytes, data, bytes);
	handshake->output_bytes = needed;
}

static void put_number(struct nbd_handshake *handshake, uint64_t value, size_t bytes)
{
	uint8_t wide[sizeof(value)];

	be64enc(wide, value);
	put(handshake, wide + sizeof(wide) - bytes, bytes);
}

static void put_reply(struct nbd_handshake *handshake, uint32_t type, size_t data_bytes)
{
	put_number(handshake, NBD_OPTION_REPLY_MAGIC, 8);
	put_number(handshake, handshake->option, 4);
	put_number(handshake, type, 4);
	put_number(handshake, data_bytes, 4);
}

/* A reply of a number and a text, the shape that most have. */
static void put_named_reply(struct nbd_handshake *handshake, uint32_t type, uint64_t number,
			    size_t number_bytes, const char *text)
{
	put_reply(handshake, type, number_bytes + strlen(text));
	put_number(handshake, number, number_bytes);
	put(handshake, text, strlen(text));
}

static int acknowledge(struct nbd_handshake *handshake)
{
	put_reply(handshake, NBD_REP_ACK, 0);
	return 0;
}

static int refuse(struct nbd_handshake *handshake, enum nbd_refusal refusal, const char *why)
{
	bioq_fail(&handshake->problem, -EPROTO, "%s", why);
	return (int)refusal;
}

static int refuse_malformed(struct nbd_handshake *handshake)
{
	return refuse(handshake, NBD_REFUSE_INVALID, "the option's data is malformed");
}

static void end(struct nbd_handshake *handshake, const char *why)
{
	bioq_fail(&handshake->problem, -EPROTO, "%s", why);
	handshake->state = NBD_ENDED;
}

static void put_size_and_flags(struct nbd_handshake *handshake, const struct export *export)
{
	unsigned flags =
		NBD_HAS_FLAGS | NBD_SEND_FLUSH | NBD_SEND_FUA | NBD_SEND_CACHE | NBD_CAN_MULTI_CONN;

	if (export->spec.read_only)
		flags |= NBD_READ_ONLY;
	else
		flags |= NBD_SEND_WRITE_ZEROES;
	if (!export->spec.read_only && export->spec.info.can_fast_zero)
		flags |= NBD_SEND_FAST_ZERO;
	if (!export->spec.read_only && export->spec.info.can_trim)
		flags |= NBD_SEND_TRIM;
	if (export->spec.info.rotational)
		flags |= NBD_ROTATIONAL;
	if (handshake->features.structured_replies)
		flags |= NBD_SEND_DF;
	put_number(handshake, export->spec.size_bytes, 8);
	put_number(handshake, flags, 2);
}

static void put_block_sizes(struct nbd_handshake *handshake, const struct backend_info *info)
{
	put_reply(handshake, NBD_REP_INFO, 14);
	put_number(handshake, NBD_INFO_BLOCK_SIZE, 2);
	put_number(handshake, info->sector_bytes, 4);
	put_number(handshake, MAX(info->physical_sector_bytes, PREFERRED_BLOCK_BYTES), 4);
	put_number(handshake, NBD_PAYLOAD_BYTES_MAX, 4);
}

static int find_export(struct nbd_handshake *handshake, const struct reader *data,
		       const struct string *name, struct export **export)
{
	if (data->malformed || data->left)
		return refuse_malformed(handshake);
	return handshake->export_ops->find(handshake, name->text, export);
}

static int agree(struct nbd_handshake *handshake, struct export *export)
{
	int refusal = handshake->export_ops->admit(handshake);

	if (refusal)
		return refusal;
	handshake->state = NBD_AGREED;
	handshake->export = export;
	handshake->features.allocation_context = handshake->context_export_id == export->spec.id;
	return 0;
}

/* Each answer_ function returns 0, or an enum nbd_refusal with the reason in `problem`. */

static int answer_export_name(struct nbd_handshake *handshake, struct reader *data)
{
	static const uint8_t padding[EXPORT_NAME_PADDING_BYTES];
	struct export *export = nullptr;
	struct string name;

	take_text(data, data->left, &name);

	int refusal = find_export(handshake, data, &name, &export);

	if (!refusal)
		refusal = agree(handshake, export);
	if (refusal)
		return refusal;
	put_size_and_flags(handshake, export);
	if (!(handshake->client_flags & NBD_NO_ZEROES))
		put(handshake, padding, sizeof(padding));
	return 0;
}

static int answer_info_or_go(struct nbd_handshake *handshake, struct reader *data)
{
	bool wants_name = false;
	bool wants_block_sizes = false;
	struct export *export = nullptr;
	struct string name;

	take_string(data, &name);
	for (uint32_t count = take_number(data, 2); count > 0 && !data->malformed; count--) {
		uint32_t info = take_number(data, 2);

		wants_name |= info == NBD_INFO_NAME;
		wants_block_sizes |= info == NBD_INFO_BLOCK_SIZE;
	}

	int refusal = find_export(handshake, data, &name, &export);

	if (!refusal && handshake->option == NBD_OPT_GO)
		refusal = agree(handshake, export);
	if (refusal)
		return refusal;
	put_reply(handshake, NBD_REP_INFO, 12);
	put_number(handshake, NBD_INFO_EXPORT, 2);
	put_size_and_flags(handshake, export);
	if (wants_name)
		put_named_reply(handshake, NBD_REP_INFO, NBD_INFO_NAME, 2, export->spec.name);
	if (wants_block_sizes)
		put_block_sizes(handshake, &export->spec.info);
	return acknowledge(handshake);
}

static int answer_list(struct nbd_handshake *handshake, const struct reader *data)
{
	if (data->left)
		return refuse_malformed(handshake);
	for (struct export *export = nullptr;
	     (export = handshake->export_ops->next(handshake, export));)
		put_named_reply(handshake, NBD_REP_SERVER, strlen(export->spec.name), 4,
				export->spec.name);
	return acknowledge(handshake);
}

static int answer_starttls(struct nbd_handshake *handshake, const struct reader *data)
{
	if (data->left)
		return refuse_malformed(handshake);
	if (handshake->secured)
		return refuse(handshake, NBD_REFUSE_INVALID, "TLS has been started already");
	if (handshake->tls_mode == NBD_TLS_OFF)
		return refuse(handshake, NBD_REFUSE_POLICY,
			      "this server has no TLS keys; set tls_certificates or tls_psk");
	handshake->state = NBD_STARTING_TLS;
	return acknowledge(handshake);
}

static int answer_structured_reply(struct nbd_handshake *handshake, const struct reader *data)
{
	if (data->left)
		return refuse_malformed(handshake);
	handshake->features.structured_replies = true;
	return acknowledge(handshake);
}

static int answer_meta_context(struct nbd_handshake *handshake, struct reader *data)
{
	bool listing = handshake->option == NBD_OPT_LIST_META_CONTEXT;
	struct export *export = nullptr;
	struct string name;
	struct string query;

	if (!listing && !handshake->features.structured_replies)
		return refuse(handshake, NBD_REFUSE_INVALID, "ask for structured replies first");
	take_string(data, &name);

	uint32_t count = take_number(data, 4);
	bool matched = listing && count == 0;

	for (; count > 0 && !data->malformed; count--) {
		take_string(data, &query);
		matched |= strcmp(query.text, NBD_ALLOCATION_CONTEXT) == 0 ||
			   (listing && strcmp(query.text, "base:") == 0);
	}

	int refusal = find_export(handshake, data, &name, &export);

	if (refusal)
		return refusal;
	if (matched)
		put_named_reply(handshake, NBD_REP_META_CONTEXT, listing ? 0 : NBD_ALLOCATION_ID, 4,
				NBD_ALLOCATION_CONTEXT);
	if (matched && !listing)
		handshake->context_export_id = export->spec.id;
	return acknowledge(handshake);
}

static int answer(struct nbd_handshake *handshake, struct reader *data)
{
	if (handshake->option == NBD_OPT_ABORT) {
		end(handshake, "");
		return acknowledge(handshake);
	}
	if (handshake->option == NBD_OPT_STARTTLS)
		return answer_starttls(handshake, data);
	if (handshake->tls_mode == NBD_TLS_REQUIRED && !handshake->secured)
		return refuse(handshake, NBD_REFUSE_TLS_REQUIRED, "this server requires TLS");

	switch (handshake->option) {
	case NBD_OPT_EXPORT_NAME:
		return answer_export_name(handshake, data);
	case NBD_OPT_INFO:
	case NBD_OPT_GO:
		return answer_info_or_go(handshake, data);
	case NBD_OPT_LIST:
		return answer_list(handshake, data);
	case NBD_OPT_STRUCTURED_REPLY:
		return answer_structured_reply(handshake, data);
	case NBD_OPT_LIST_META_CONTEXT:
	case NBD_OPT_SET_META_CONTEXT:
		return answer_meta_context(handshake, data);
	default:
		return refuse(handshake, NBD_REFUSE_UNSUPPORTED, "this option is not supported");
	}
}

static void put_refusal(struct nbd_handshake *handshake, int refusal)
{
	/* NBD_OPT_EXPORT_NAME has no error reply. */
	if (handshake->option == NBD_OPT_EXPORT_NAME)
		handshake->state = NBD_ENDED;
	else
		put_named_reply(handshake, NBD_REP_ERROR + (uint32_t)refusal, 0, 0,
				handshake->problem.text);
}

static void expect(struct nbd_handshake *handshake, uint32_t bytes,
		   void (*on_input)(struct nbd_handshake *handshake))
{
	handshake->wanted_bytes = bytes;
	handshake->received_bytes = 0;
	handshake->on_input = on_input;
}

static void on_option_header(struct nbd_handshake *handshake);

static void expect_option(struct nbd_handshake *handshake)
{
	expect(handshake, NBD_OPTION_HEADER_BYTES, on_option_header);
}

static void on_option_data(struct nbd_handshake *handshake)
{
	struct reader data = { .next = handshake->input, .left = handshake->wanted_bytes };
	int refusal = answer(handshake, &data);

	if (refusal)
		put_refusal(handshake, refusal);
	expect_option(handshake);
}

static void on_option_header(struct nbd_handshake *handshake)
{
	uint32_t bytes = be32dec(handshake->input + 12);

	if (be64dec(handshake->input) != NBD_OPTION_MAGIC) {
		end(handshake, "an option has the wrong magic number");
		return;
	}
	handshake->option = be32dec(handshake->input + 8);
	if (handshake->option == NBD_OPT_SET_META_CONTEXT)
		handshake->context_export_id = 0; /* even if it fails */

	if (bytes > NBD_OPTION_BYTES_MAX) {
		bioq_fail(&handshake->problem, -E2BIG,
			  "an option of %u bytes is over the limit of %u", bytes,
			  NBD_OPTION_BYTES_MAX);
		put_refusal(handshake, NBD_REFUSE_TOO_BIG);
		expect(handshake, bytes, expect_option); /* skips the data */
		return;
	}
	expect(handshake, bytes, on_option_data);
	if (bytes == 0)
		on_option_data(handshake);
}

static void on_client_flags(struct nbd_handshake *handshake)
{
	handshake->client_flags = be32dec(handshake->input);
	if (handshake->client_flags & ~(uint32_t)(NBD_FIXED_NEWSTYLE | NBD_NO_ZEROES))
		end(handshake, "the client does not speak NBD, or set a flag that is unknown");
	expect_option(handshake);
}

static void end_if_out_of_memory(struct nbd_handshake *handshake)
{
	if (handshake->out_of_memory) {
		handshake->output_bytes = 0;
		end(handshake, "out of memory");
	}
}

void nbd_handshake_init(struct nbd_handshake *handshake, const struct nbd_export_ops *export_ops,
			enum nbd_tls_mode tls_mode)
{
	*handshake = (struct nbd_handshake){
		.export_ops = export_ops,
		.tls_mode = tls_mode,
		.input = malloc(NBD_OPTION_BYTES_MAX),
	};
	handshake->out_of_memory = !handshake->input;
	put_number(handshake, NBD_GREETING_MAGIC, 8);
	put_number(handshake, NBD_OPTION_MAGIC, 8);
	put_number(handshake, NBD_FIXED_NEWSTYLE | NBD_NO_ZEROES, 2);
	expect(handshake, sizeof(handshake->client_flags), on_client_flags);
	end_if_out_of_memory(handshake);
}

void nbd_handshake_destroy(struct nbd_handshake *handshake)
{
	free(handshake->input);
	free(handshake->output);
}

struct iovec nbd_handshake_space(struct nbd_handshake *handshake)
{
	/* Only data that is being skipped wraps around. */
	size_t at = handshake->received_bytes % NBD_OPTION_BYTES_MAX;
	size_t missing = handshake->wanted_bytes - handshake->received_bytes;

	return (struct iovec){ handshake->input + at, MIN(missing, NBD_OPTION_BYTES_MAX - at) };
}

void nbd_handshake_received(struct nbd_handshake *handshake, size_t bytes)
{
	handshake->received_bytes += bytes;
	if (handshake->received_bytes == handshake->wanted_bytes)
		handshake->on_input(handshake);
	end_if_out_of_memory(handshake);
}

void nbd_handshake_secured(struct nbd_handshake *handshake)
{
	handshake->state = NBD_NEGOTIATING;
	handshake->secured = true;

	/* What was agreed in the clear could have been tampered with. */
	handshake->features = (struct nbd_features){};
	handshake->context_export_id = 0;
}
