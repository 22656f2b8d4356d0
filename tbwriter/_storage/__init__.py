"""The places where logs live, behind one interface. This layer knows nothing of their content."""

from tbwriter._storage.locations import (
    StrPath,
    absolute,
    as_local_path,
    as_location,
    join,
    store_of,
)
from tbwriter._storage.names import (
    event_file_sizes,
    event_files,
    file_names,
    host_name,
    is_event_file,
    is_own_file,
    is_resumed_file,
    natural_key,
    next_file_name,
    writer_of,
)
from tbwriter._storage.store import Entry, Store

__all__ = [
    "Entry",
    "Store",
    "StrPath",
    "absolute",
    "as_local_path",
    "as_location",
    "event_file_sizes",
    "event_files",
    "file_names",
    "host_name",
    "is_event_file",
    "is_own_file",
    "is_resumed_file",
    "join",
    "natural_key",
    "next_file_name",
    "store_of",
    "writer_of",
]
