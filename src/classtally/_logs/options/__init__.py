"""The reading options. Each is one row of `LogOptions`, from which its flag, its keyword and its checks follow."""

from classtally._logs.options.log_options import LogOptions, listed

__all__ = ["LogOptions", "listed"]
