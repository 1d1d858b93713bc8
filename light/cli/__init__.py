"""The commands: the only code that prints, or sets the environment."""

import os
import platform

# pyarrow's default allocator keeps over 100 MB more of what it has freed, and is no faster here.
if platform.machine() == "x86_64":  # its other builds have no jemalloc
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
