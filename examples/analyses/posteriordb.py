"""Reads the data sets of posteriordb (Magnusson et al., BSD-3), github.com/stan-dev/posteriordb.

Set POSTERIORDB_DATA to the folder posterior_database/data/data of a copy of it.
"""

import json
import os
import sys
import zipfile
from pathlib import Path


def load(name):
    folder = os.environ.get("POSTERIORDB_DATA") or sys.exit(__doc__)
    with zipfile.ZipFile(Path(folder, f"{name}.json.zip")) as archive:
        return json.loads(archive.read(f"{name}.json"))
