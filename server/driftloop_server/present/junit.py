"""Draws a document's cases as JUnit XML."""

from xml.etree import ElementTree

from driftloop_server.present.document import Case, Document, printable


def to_junit(document: Document, suite_name: str) -> str:
    cases = [block for block in document if isinstance(block, Case)]
    outcomes = [case.outcome for case in cases]
    totals = {
        "tests": str(len(cases)),
        "failures": str(outcomes.count("failure")),
        "errors": "0",
        "skipped": str(outcomes.count("skipped")),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=suite_name)
    for case in cases:
        name = printable(case.name)
        test = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=name)
        if case.outcome != "passed":
            ElementTree.SubElement(test, case.outcome, message=printable(case.message))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"
