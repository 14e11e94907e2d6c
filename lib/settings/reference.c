/* reference.c - prints the table of settings for the manual, as scdoc or Markdown. */
#include <stdio.h>
#include <string.h>

#include "lib/settings/table.h"

static void print_escaped_for_scdoc(const char *text)
{
	for (; *text; text++)
		printf(strchr("\\*_", *text) ? "\\%c" : "%c", *text);
}

static void print_scdoc(enum bioq_scope scope)
{
	printf("## Keys of [%s%s]\n\n", bioq_scope_name(scope),
	       scope == BIOQ_SCOPE_DAEMON ? "" : " NAME");
	BIOQ_SETTING_FOREACH(setting, 1U << scope) {
		printf("*");
		print_escaped_for_scdoc(setting->key);
		printf("* = %s\n\t", bioq_setting_range(setting).text);
		print_escaped_for_scdoc(setting->help);
		if (setting->default_text)
			printf("\n\tDefault: %s.", setting->default_text);
		else
			printf("\n\tRequired.");
		printf("%s\n\n", setting->live ? " Live." : "");
	}
}

static void print_markdown(enum bioq_scope scope)
{
	printf("### `[%s%s]`\n\n", bioq_scope_name(scope),
	       scope == BIOQ_SCOPE_DAEMON ? "" : " NAME");
	printf("| Key | Default | Values | Live | Meaning |\n|---|---|---|---|---|\n");
	BIOQ_SETTING_FOREACH(setting, 1U << scope)
		printf("| `%s` | %s | %s | %s | %s |\n", setting->key,
		       setting->default_text ? setting->default_text : "required",
		       setting->type == BIOQ_TYPE_TEXT ? "text" : bioq_setting_range(setting).text,
		       setting->live ? "yes" : "no", setting->help);
	printf("\n");
}

int main(int argc, char **argv)
{
	bool scdoc = argc == 2 && strcmp(argv[1], "scdoc") == 0;

	if (!scdoc && (argc != 2 || strcmp(argv[1], "markdown") != 0)) {
		fprintf(stderr, "usage: %s scdoc|markdown\n", argv[0]);
		return 2;
	}
	for (enum bioq_scope scope = 0; scope < BIOQ_SCOPE_COUNT; scope++)
		(scdoc ? print_scdoc : print_markdown)(scope);
	return fflush(stdout) != 0;
}
