"""Users' files. `textfile` reads every text file, and `outfile` replaces a file as a whole."""

import os

FilePath = str | os.PathLike[str]
