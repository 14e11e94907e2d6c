#include "daemon/startup/options.h"

#include <bsd/string.h>
#include <getopt.h>
#include <stdlib.h>

#include "daemon/event/log.h"

static const char usage[] =
	"usage: bioqd --drive PATH|URI [--nbd SOCKET|HOST:PORT] [--ublk] [--control SOCKET]\n"
	"             [--set KEY=VALUE]...\n"
	"       bioqd --config FILE [--check]\n"
	"\n"
	"Exports hard disks over ublk or NBD, and orders their requests so that a busy disk\n"
	"answers almost as fast as an idle one.  Stays in the foreground.\n"
	"\n"
	"  --drive PATH|URI   a block device, a file, nbd://HOST/NAME, or emulated:nearline\n"
	"  --nbd ADDRESS      serve NBD there (" BIOQ_DEFAULT_NBD ", unless --ublk is given)\n"
	"  --ublk             make a block device, /dev/ublkbN\n"
	"  --control SOCKET   where bioqctl connects (" BIOQ_DEFAULT_CONTROL ")\n"
	"  --set KEY=VALUE    any setting of bioqd.conf(5), like policy=fifo or read_only=yes\n"
	"  --config FILE      serve the drives and exports of a file; SIGHUP reloads it\n"
	"  --check            print the effective settings and exit, touching no drive\n"
	"  --help, --version\n";

static const struct option known_options[] = {
	{ "drive", required_argument, nullptr, 'd' },
	{ "nbd", required_argument, nullptr, 'n' },
	{ "ublk", no_argument, nullptr, 'u' },
	{ "control", required_argument, nullptr, 'C' },
	{ "set", required_argument, nullptr, 's' },
	{ "config", required_argument, nullptr, 'c' },
	{ "check", no_argument, nullptr, 'k' },
	{ "help", no_argument, nullptr, 'h' },
	{ "version", no_argument, nullptr, 'V' },
	{},
};

/* The options describe a configuration with one drive and one export. */
struct command_line {
	struct bioq_config *config;
	const char *file;
	bool describes_drive;
	bool check;
	const char *answer; /* to --help or --version */
	struct bioq_error error;
};

static struct bioq_section *section_of(const struct command_line *line,
				       const struct bioq_setting *setting)
{
	return TAILQ_FIRST(&line->config->sections[setting->scope]);
}

static bool was_given(const struct command_line *line, const struct bioq_setting *setting)
{
	return bioq_section_origin(section_of(line, setting), setting)->source ==
	       BIOQ_SOURCE_COMMAND_LINE;
}

static const struct bioq_setting *setting_of(struct command_line *line, const char *key)
{
	return bioq_setting_find(key, BIOQ_ALL_KEYS, &line->error);
}

static int set_option(struct command_line *line, const struct bioq_setting *setting,
		      const char *value)
{
	if (!setting)
		return -EINVAL;

	struct bioq_section *section = section_of(line, setting);

	/* The last of two values wins, but a second drive or socket must not be dropped. */
	if (setting->type == BIOQ_TYPE_TEXT && was_given(line, setting))
		return bioq_fail(
			&line->error, -EINVAL,
			"%s is given twice; keep one, or use --config for several drives and exports",
			setting->key);
	line->describes_drive = true;
	bioq_section_origin(section, setting)->source = BIOQ_SOURCE_COMMAND_LINE;
	return bioq_setting_parse(setting, &section->values, value, &line->error);
}

static int add_nbd_address(struct command_line *line, const char *address)
{
	const struct bioq_setting *nbd = setting_of(line, "nbd");
	struct bioq_origin *origin = bioq_section_origin(line->config->daemon, nbd);
	char list[2 * BIOQ_TEXT_SIZE];

	if (!was_given(line, nbd))
		return set_option(line, nbd, address);
	snprintf(list, sizeof(list), "%s,%s", line->config->daemon->values.daemon.nbd, address);
	origin->source = BIOQ_SOURCE_DEFAULT;
	return set_option(line, nbd, list);
}

static int set_assignment(struct command_line *line, const char *assignment)
{
	const char *value = nullptr;
	const struct bioq_setting *setting =
		bioq_setting_split(assignment, BIOQ_ALL_KEYS, &value, &line->error);

	return set_option(line, setting, value);
}

static int handle_option(struct command_line *line, int option, const char *word)
{
	switch (option) {
	case 'd':
		return set_option(line, setting_of(line, "path"), optarg);
	case 'n':
		return add_nbd_address(line, optarg);
	case 'u':
		return set_option(line, setting_of(line, "via"), "ublk");
	case 'C':
		return set_option(line, setting_of(line, "control"), optarg);
	case 's':
		return set_assignment(line, optarg);
	case 'c':
		if (line->file)
			return bioq_fail(&line->error, -EINVAL,
					 "--config is given twice; keep one");
		line->file = optarg;
		return 0;
	case 'k':
		line->check = true;
		return 0;
	case 'h':
	case 'V':
		line->answer = option == 'h' ? usage : "bioqd " PACKAGE_VERSION "\n";
		return 0;
	case ':':
		return bioq_fail(&line->error, -EINVAL, "%s needs a value; see bioqd --help", word);
	default:
		return bioq_fail(&line->error, -EINVAL,
				 "cannot make sense of \"%s\"; see bioqd --help", word);
	}
}

static int parse_options(struct command_line *line, int argc, char **argv)
{
	for (int at = optind, option; at < argc && !line->answer; at = optind) {
		option = getopt_long(argc, argv, "+:hV", known_options, nullptr);
		if (handle_option(line, option, argv[at]))
			return -EINVAL;
	}
	if (line->answer)
		return 0;
	if (line->file && line->describes_drive)
		return bioq_fail(
			&line->error, -EINVAL,
			"--config goes only with --check; put the other settings in the file");
	if (!line->file && !was_given(line, setting_of(line, "path")))
		return bioq_fail(&line->error, -EINVAL,
				 "give --drive or --config; see bioqd --help");
	return 0;
}

static int describe_one_drive(struct command_line *line)
{
	struct bioq_section *export = nullptr;

	line->config = bioq_config_new(nullptr);
	if (line->config && bioq_config_add(line->config, BIOQ_SCOPE_DRIVE, "default"))
		export = bioq_config_add(line->config, BIOQ_SCOPE_EXPORT, "default");
	if (!export)
		return bioq_fail(&line->error, -ENOMEM, "out of memory");
	strlcpy(export->values.export.drive, "default", sizeof(export->values.export.drive));
	return 0;
}

static int complete_one_drive(struct command_line *line, struct options *options)
{
	const struct bioq_export_settings *export =
		&TAILQ_FIRST(&line->config->sections[BIOQ_SCOPE_EXPORT])->values.export;
	bool nbd_given = was_given(line, setting_of(line, "nbd"));
	bool by_ublk = export->via == BIOQ_VIA_UBLK;

	if (!nbd_given && (by_ublk || *export->socket))
		*line->config->daemon->values.daemon.nbd = '\0';
	options->ublk_also_by_nbd = by_ublk && *line->config->daemon->values.daemon.nbd;
	return bioq_config_check(line->config, &line->error);
}

static int build_config(struct command_line *line, struct options *options, int argc, char **argv)
{
	if (describe_one_drive(line))
		return EXIT_FAILURE;
	if (parse_options(line, argc, argv))
		return EXIT_USAGE;
	if (line->answer) {
		fputs(line->answer, stdout);
		return EXIT_SUCCESS;
	}
	if (line->file) {
		bioq_config_free(line->config);
		if (bioq_config_load(&line->config, line->file, &line->error))
			return EXIT_CONFIG;
	} else if (complete_one_drive(line, options)) {
		return EXIT_USAGE;
	}
	if (!line->check)
		return RUN_DAEMON;
	bioq_config_print(line->config, stdout);
	return EXIT_SUCCESS;
}

int options_read(struct options *options, int argc, char **argv)
{
	struct command_line line = {};
	int status = build_config(&line, options, argc, argv);

	if (status == RUN_DAEMON) {
		options->config = line.config;
		return RUN_DAEMON;
	}
	if (status == EXIT_SUCCESS && fflush(stdout))
		status = bioq_fail(&line.error, EXIT_FAILURE, "cannot write: %s", strerror(errno));
	if (status != EXIT_SUCCESS)
		log_line(LOG_ERR, "%s", line.error.text);
	bioq_config_free(line.config);
	return status;
}
