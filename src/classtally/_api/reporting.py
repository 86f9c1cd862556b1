"""What a result, a comparison's result and a diff share: reports."""

from classtally._reports.formats import FORMATS
from classtally._reports.report import ReportOptions, make_reports


class Reportable:
    __slots__ = ()

    def report(self, format: str = "text") -> str:
        """The report that the command would write."""
        return make_reports(self, [FORMATS[format]], ReportOptions()).texts[0]
