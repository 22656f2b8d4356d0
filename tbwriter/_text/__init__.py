"""Text logs: progress tables and monitor files, as programs write and spreadsheets save them."""
