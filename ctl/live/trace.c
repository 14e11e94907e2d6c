/* trace.c - `bioqctl trace`: a line for each request, as it finishes. */
#include <inttypes.h>
#include <signal.h>
#include <sys/time.h>

#include "ctl/live/query.h"
#include "lib/stats/trace.h"

#define ALIGNED_FORMAT "%-15s %-8s %-8s %-7s %14s %5s %7s %8s %7s %s\n"
#define TABBED_FORMAT "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n"

struct trace {
	struct query *query;
	uint64_t requests;
	uint64_t dropped;
};

/* For the signal handler. */
static struct connection *traced_connection;
static volatile sig_atomic_t stop_sent;

/* bioqd then sends what it still holds, and closes the connection. */
static void send_stop(int signal)
{
	int saved_errno = errno;

	if (!stop_sent)
		connection_send(traced_connection, "{\"command\":\"stop\"}\n");
	stop_sent = true;
	traced_connection->no_timeout = false;
	errno = saved_errno;
}

/* --duration or the first signal ends the trace cleanly.  A second signal ends the program. */
static void arm_stop(struct query *query)
{
	struct sigaction action = { .sa_handler = send_stop,
				    .sa_flags = SA_RESETHAND | SA_RESTART };
	const struct itimerval duration = {
		.it_value = { (time_t)(query->duration_ns / NS_PER_S),
			      (long)(query->duration_ns % NS_PER_S / NS_PER_US) },
	};

	traced_connection = &query->connection;
	traced_connection->no_timeout = true;
	sigfillset(&action.sa_mask);
	sigaction(SIGINT, &action, nullptr);
	sigaction(SIGTERM, &action, nullptr);
	sigaction(SIGALRM, &action, nullptr);
	setitimer(ITIMER_REAL, &duration, nullptr);
}

/* The NOTES column: stream membership, the main cause of the wait, and any error. */
static const char *format_notes(char notes[256], const struct bioq_trace_line *line)
{
	const struct bioq_timing *timing = &line->record.timing;
	enum bioq_cause longest = 0;
	int used = 0;

	for (enum bioq_cause cause = 1; cause < BIOQ_CAUSE_COUNT; cause++)
		if (timing->wait_ns[cause] > timing->wait_ns[longest])
			longest = cause;
	if (timing->in_stream)
		used += sprintf(notes + used, " in_stream");
	if (timing->wait_ns[longest])
		used += sprintf(notes + used, " wait=%s", bioq_cause_name(longest));
	if (line->behind[0])
		used += sprintf(notes + used, " behind=%s", line->behind);
	if (timing->overtaken)
		used += sprintf(notes + used, " overtaken=%" PRIu32, timing->overtaken);
	if (line->record.error)
		used += sprintf(notes + used, " error=%d", -line->record.error);
	return used ? notes + 1 : "-";
}

static void print_request(const struct ctl_options *options, const struct bioq_trace_line *line)
{
	const struct bioq_record *record = &line->record;
	char offset[24], notes[256];

	snprintf(offset, sizeof(offset), "%" PRIu64, record->offset);
	printf(options->no_headings ? TABBED_FORMAT : ALIGNED_FORMAT,
	       cell_of_timestamp(options, record->timing.arrived_ns).text, line->drive,
	       line->export, bioq_op_name(record->op), offset,
	       cell_of_bytes(options, record->bytes).text,
	       cell_of_duration(options, bioq_queue_ns(record)).text,
	       cell_of_duration(options, bioq_drive_ns(record)).text,
	       cell_of_duration(options, bioq_total_ns(record)).text, format_notes(notes, line));
}

/* With --json, requests are copied without parsing, to keep up with a fast drive.  Only a line that
 * reports dropped requests has a digit before its closing brace. */
static bool may_report_drops(const char *text, size_t length)
{
	return length < 3 || (text[length - 3] >= '0' && text[length - 3] <= '9');
}

static int print_line(struct trace *trace, const char *text, size_t length)
{
	const struct ctl_options *options = trace->query->options;
	struct bioq_trace_line line;
	struct bioq_error error;

	line.dropped = 0;
	if ((!options->json || may_report_drops(text, length)) &&
	    bioq_trace_read(&line, text, length, &error))
		return ctl_fail("cannot read bioqd's trace: %s", error.text);
	trace->dropped += line.dropped;
	trace->requests += !line.dropped;
	if (options->json)
		fwrite_unlocked(text, 1, length, stdout);
	else if (line.dropped)
		printf("# %" PRIu64 " requests of export %s were dropped here\n", line.dropped,
		       line.export);
	else
		print_request(options, &line);
	return 0;
}

static int follow(struct trace *trace)
{
	struct query *query = trace->query;

	while (!query->count || trace->requests < query->count) {
		ssize_t length = connection_read_line(&query->connection);

		if (ferror(stdout) || (length == 0 && stop_sent))
			break; /* main() reports a failure to write */
		if (length <= 0)
			return ctl_fail("the trace ends here: %s",
					length ? strerror((int)-length) : "bioqd has stopped");
		if (print_line(trace, query->connection.line, length))
			return 1;
	}
	return 0;
}

static int begin(struct query *query)
{
	struct bioq_error error;
	struct json_object *reply = connection_request(&query->connection, query->request, &error);

	if (!reply)
		return ctl_fail("%s", error.text);

	uint64_t traced = get_count(reply, "traced_exports");
	uint64_t missed = get_count(reply, "missed_exports");

	json_object_put(reply);
	arm_stop(query);
	if (missed)
		ctl_fail("%" PRIu64 " of the exports cannot be traced; see bioqctl status", missed);
	fprintf(stderr, "bioqctl: tracing %" PRIu64 " export%s; Ctrl-C stops\n", traced,
		traced == 1 ? "" : "s");
	return 0;
}

static int run(struct query *query)
{
	static char output_buffer[256 * 1024];
	struct trace trace = { .query = query };

	setvbuf(stdout, output_buffer, _IOFBF, sizeof(output_buffer));
	if (begin(query))
		return 1;
	if (!query->options->json && !query->options->no_headings)
		printf(ALIGNED_FORMAT, "TIME", "DRIVE", "EXPORT", "OP", "OFFSET", "SIZE", "QUEUE",
		       "IN-DRIVE", "TOTAL", "NOTES");

	int status = follow(&trace);

	if (trace.dropped)
		ctl_fail("%" PRIu64
			 " requests were dropped, because the trace was not read fast enough; "
			 "use --json into a file, or a filter",
			 trace.dropped);
	return status;
}

const struct live_command live_trace = {
	.name = "trace",
	.option_keys = "deosSnt",
	.help = "Prints a line for each request as it finishes, until Ctrl-C.  TIME is its arrival,\n"
		"and OFFSET counts from the start of the drive.  A slow reader never delays I/O:\n"
		"requests are dropped from the trace instead, and a line says how many.\n"
		"Save it with --json for bioqctl report and bioqctl replay.\n",
	.run = run,
};
