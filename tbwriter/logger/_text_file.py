"""Released pickles of a logger look for `TextFile` here."""

from tbwriter._text.text_file import TextFile

__all__ = ["TextFile"]
