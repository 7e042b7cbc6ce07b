"""Reads tables from uploaded files. Each format's reader yields Arrow columns, block by block."""

import pyarrow

# Arrow's own allocator keeps what an upload freed, where NumPy cannot use it.
pyarrow.set_memory_pool(pyarrow.system_memory_pool())
