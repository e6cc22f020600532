"""Reports the results of outside suites as TAP, which is what the verdict reads.

tap.py unittest MODULE...    runs those modules' tests
tap.py ginkgo REPORT         converts Ginkgo's JSON report
"""

import json
import logging
import sys
import textwrap
import unittest


def report(name, failure):
    print("not ok" if failure else "ok", "-", name)
    print(textwrap.indent(failure.strip(), "  "), flush=True)


def from_unittest(*modules):
    logging.disable()
    loaded = unittest.defaultTestLoader.loadTestsFromNames(modules)
    # Linux has no kqueue, so those tests would only be skipped.
    tests = [test for test in flatten(loaded) if not test.id().endswith("_kqueue")]
    print(f"1..{len(tests)}")
    for test in tests:
        result = unittest.TestResult()
        test.run(result)
        faults = result.errors + result.failures + result.skipped
        report(".".join(test.id().split(".")[-2:]), "\n".join(text for _, text in faults))


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def from_ginkgo(path):
    with open(path) as file:
        (suite,) = json.load(file)
    print(f"1..{suite['PreRunStats']['TotalSpecs']}")
    for spec in suite["SpecReports"]:
        if spec["LeafNodeType"] != "It":
            continue
        name = " ".join([*spec["ContainerHierarchyTexts"][1:], spec["LeafNodeText"]])
        failure = spec.get("Failure", {})
        place = failure.get("Location", {}).get("LineNumber", "")
        cause = failure.get("ForwardedPanic") or failure.get("Message", "")
        report(name, "" if spec["State"] == "passed" else f"{spec['State']} at line {place}: {cause[:1000]}")


if __name__ == "__main__":
    {"unittest": from_unittest, "ginkgo": from_ginkgo}[sys.argv[1]](*sys.argv[2:])
