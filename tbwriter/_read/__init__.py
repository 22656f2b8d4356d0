"""From files to arrays: bytes, batches of records, series, `Run`."""
