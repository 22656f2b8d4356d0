"""The places where logs live, behind one interface. This layer knows nothing of their content."""

from tbwriter._storage.fetching import fetching_ahead, is_unchanged, list_together
from tbwriter._storage.locations import (
    StrPath,
    absolute,
    as_local_path,
    as_location,
    beside,
    join,
    store_of,
)
from tbwriter._storage.mounts import is_on_bucket_mount
from tbwriter._storage.names import (
    event_file_sizes,
    event_files,
    event_files_of_each,
    file_names,
    host_name,
    is_event_file,
    is_own_file,
    is_resumed_file,
    natural_key,
    next_file_name,
    sized_event_files,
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
    "beside",
    "event_file_sizes",
    "event_files",
    "event_files_of_each",
    "fetching_ahead",
    "file_names",
    "host_name",
    "is_event_file",
    "is_on_bucket_mount",
    "is_own_file",
    "is_resumed_file",
    "is_unchanged",
    "join",
    "list_together",
    "natural_key",
    "next_file_name",
    "sized_event_files",
    "store_of",
    "writer_of",
]
