"""Text logs: progress tables and monitor files, read and written."""
