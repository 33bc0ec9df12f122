"""Lists what a release promises to programs, for `test_surface.py` to check.

python tests/promises/freeze.py CHECKOUT > tests/promises/releases/VERSION/surface.txt
"""

import os
import sys
import tempfile
from pathlib import Path

import interfaces
import names


def main(checkout):
    sys.path.insert(0, str(checkout))
    os.environ.update(DJANGO_SETTINGS_MODULE="dashboard.settings", DATABASE_URL="", REDIS_URL="")

    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0)
    sections = interfaces.describe(names.source_files(checkout)) | names.describe(checkout)
    for section, entries in sections.items():
        print(f"[{section}]", *(["; ".join(entries)] if entries else []))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data_dir:
        os.environ["TURNWATCH_DATA_DIR"] = data_dir
        main(Path(sys.argv[1]).resolve())
