/* top_absent.c - stands in for top.c in a build --without-top. */
#include "ctl/live/query.h"

static int run(struct query *query)
{
	return ctl_fail("this bioqctl was built --without-top; use bioqctl stat 1");
}

const struct live_command live_top = {
	.name = "top",
	.protocol_command = "stat",
	.arguments = "[INTERVAL]",
	.arguments_max = 1,
	.option_keys = "d",
	.help = "Left out of this build.\n",
	.run = run,
};
