"""A comparison as JUnit XML: one test a case."""

import re
from xml.etree import ElementTree

from zoo.compare import wording
from zoo.compare.model import Comparison, Verdict, blames

# XML 1.0 cannot hold these, even as references.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render(comparison: Comparison) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="kernel-zoo")
    for case in comparison.cases:
        test = ElementTree.SubElement(suite, "testcase", classname="kernel-zoo", name=case.title)
        message = wording.describe(case)
        if blames(comparison.rule, case.verdict):
            ElementTree.SubElement(test, "failure", type=case.verdict.value, message=message)
        elif case.verdict in (Verdict.INCONCLUSIVE, Verdict.MISSING):
            ElementTree.SubElement(test, "skipped", message=message)
        ElementTree.SubElement(test, "system-out").text = message
    summary = [wording.headline(comparison), *wording.method(comparison), *comparison.warnings]
    ElementTree.SubElement(suite, "system-out").text = "\n".join(summary)
    for counter, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
        suite.set(counter, str(len(suite.findall(f".//{tag}"))))
    suite.set("errors", "0")
    ElementTree.indent(root)
    body = _FORBIDDEN.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
