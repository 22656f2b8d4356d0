"""Conveniences for one experiment: its directory and its episode scores."""
