"""tools/lint-includes finds each kind of tangle, and passes sound layers."""

import pytest
from harness import SOURCE, run

SOUND = {
    "lib/base.h": "#include <stdint.h>",
    "lib/a/a.h": '#include "lib/base.h"',
    "lib/b/b.h": '#include "lib/a/a.h"',
    "lib/c/c.h": '#include "lib/b/b.h"',
    "lib/c/c.c": '#include "c.h"',
    "daemon/main.h": '#include "daemon/x/one/one.h"',
    "daemon/x/one/one.h": '#include "daemon/y/y.h"',
    "daemon/x/two/two.h": "",
    "daemon/y/y.h": '#include "lib/c/c.h"',
    "ctl/local.mk": "ctl_bioqctl_SOURCES = ctl/main.c\nctl_bioqctl_LDADD = lib/libbioq.a",
    "tests/test.c": '#include "daemon/main.h"',
}


def lint(folder, files, status):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return run(SOURCE / "tools/lint-includes", folder, status=status).stderr


def test_sound_layers_pass(tmp_path):
    assert lint(tmp_path, SOUND, status=0) == ""


@pytest.mark.parametrize("name, text, complaint", [
    ("lib/a/a.c", '#include "lib/b/b.h"', "cycle: lib/"),
    ("lib/a/a.c", '#include "lib/c/c.h"', "lib/b/b.h includes lib/a/a.h"),
    ("lib/a/a.c", '#include "../b/b.h"', "cycle: lib/"),
    ("lib/a/a.c", "# include <lib/b/b.h>", "cycle: lib/"),
    ("daemon/x/two/two.c", '#include "daemon/main.h"', "daemon/ -> daemon/x/"),
    ("daemon/y/y.c", '#include "daemon/x/two/two.h"', "daemon/y/ -> daemon/x/"),
    ("lib/c/c.h", '#include "lib/c/c.c"', "lib/c/c.h -> lib/c/c.c"),
    ("lib/d/d.c", '#include "daemon/x/two/two.h"', "lib/ may not use daemon/"),
    ("os/disk.c", '#include "daemon/x/two/two.h"', "os/ may not use daemon/"),
    ("ctl/main.c", '#include "daemon/x/two/two.h"', "ctl/ may not use daemon/"),
    ("daemon/local.mk", "both = \\\n\tdaemon/main.h\nctl_bioqctl_SOURCES += $(both)",
     "ctl/ may not use daemon/"),
    ("ctl/local.mk", "ctl_bioqctl_LDADD = daemon/libbioqd.a", "ctl/ may not use daemon/"),
], ids=["pair", "ring", "relative", "brackets", "parent", "cousins", "headers", "lib-includes",
        "os-includes", "ctl-includes", "ctl-compiles", "ctl-links"])
def test_a_tangle_is_named(tmp_path, name, text, complaint):
    assert complaint in lint(tmp_path, SOUND | {name: text}, status=1)
