"""The reading options. Each is one row in table.py, from which its flag, its keyword and its checks follow."""

from classtally._logs.options.arguments import listed
from classtally._logs.options.log_options import OPTIONS, LogOptions

__all__ = ["OPTIONS", "LogOptions", "listed"]
