"""Make new logs from existing ones. The sources are never touched."""
