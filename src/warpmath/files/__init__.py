"""Users' files. `textfile` reads every text file, and `outfile` replaces a file as a whole.

`results` decides whether a search may replace one.
"""

import os

FilePath = str | os.PathLike[str]
