"""The bytes of event files. Nothing here knows about files, clocks or threads."""
