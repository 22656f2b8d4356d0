"""Released pickles of a monitor look for `MonitorFile` here."""

from tbwriter._text.monitor_file import MonitorFile

__all__ = ["MonitorFile"]
