/* placement.h - where on an open drive an export lies, and whether it may. */
#pragma once

#include "daemon/manage/managed_drive.h"

/* Where the section's own keys put it. */
[[nodiscard]] int placement_locate(const struct bioq_config *config,
				   const struct bioq_section *section,
				   const struct managed_drive *mdrive, struct range *range,
				   struct bioq_error *error);

/* The same, refusing an overlap with another export that `config` puts on the drive. */
[[nodiscard]] int placement_choose(const struct bioq_config *config,
				   const struct bioq_section *section,
				   const struct managed_drive *mdrive, struct range *range,
				   struct bioq_error *error);

/* The export that already serves `section` just as it is written, or nullptr. */
struct export *placement_current_export(const struct daemon *daemon,
					const struct bioq_section *section);
