/* placement.h - where on an open drive an export lies, and whether it may. */
#pragma once

#include "daemon/bay.h"

/* Where the section's own keys put it. */
int placement_locate(const struct bioq_config *config, const struct bioq_section *section,
		     const struct bay *bay, struct range *range, struct bioq_error *error);

/* The same, refusing an overlap with another export that `config` puts on the drive. */
int placement_choose(const struct bioq_config *config, const struct bioq_section *section,
		     const struct bay *bay, struct range *range, struct bioq_error *error);

/* The export that already serves `section` just as it is written, or nullptr. */
struct export *placement_incumbent(const struct daemon *daemon, const struct bioq_section *section);
