"""Gates as JUnit XML, which CI services show as tests."""

from xml.etree import ElementTree

from classtally._reports.summary_types import Summary
from classtally._reports.wording import gate_name
from classtally._support.text import visible


def render_junit(summary: Summary, report: str, title: str) -> str:
    """`report` is the text report, which goes along as the suite's output."""
    gates = summary["gates"]
    counts = {"tests": str(len(gates) or 1), "failures": str(sum(not gate["holds"] for gate in gates)), "errors": "0"}
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name=_legal(title))
    for gate in gates:
        case = ElementTree.SubElement(suite, "testcase", classname="classtally", name=_legal(gate_name(gate)))
        if not gate["holds"]:
            failure = ElementTree.SubElement(case, "failure", message=_legal(gate["reason"]))
            failure.text = _legal(f"{gate_name(gate)} fails: {gate['reason']}.")  # some services show only this
    if not gates:  # Jenkins refuses a file without a test case
        ElementTree.SubElement(suite, "testcase", classname="classtally", name="report")
    for tag, lines in (("system-out", report.split("\n")), ("system-err", summary["warnings"])):
        ElementTree.SubElement(suite, tag).text = "\n".join(map(_legal, lines))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "utf-8", xml_declaration=True).decode()


def _legal(text: str) -> str:
    return visible(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
