"""Lists or runs pytest's tests for gfxfarm: BUILD CASES [PYTEST'S ARGUMENTS].

CASES is a JSON object of names and numbers, or null for a listing. Names never reach pytest.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

try:
    import pytest

    pytest.StashKey  # noqa: B018 (it came with version 7)
except (ImportError, AttributeError):
    sys.exit(100)


class Plugin:
    def __init__(self, build: str, wanted: dict[str, int] | None) -> None:
        self.roots = {Path(root): word for root, word in ((build, "BUILD"), (os.getcwd(), "CWD")) if root}
        self.wanted = wanted
        self.files = {name.partition("::")[0] for name in wanted or ()}
        self.cases: dict[int, int] = {}
        self.running = 0
        self.reports: list[Any] = []
        self.has_failure = False
        # A test may redirect its own output.
        self.out = os.fdopen(os.dup(1), "w", encoding="ascii")

    def say(self, mark: str, value: object) -> None:
        print(mark, json.dumps(value), file=self.out, flush=True)

    def file(self, path: Path) -> str:
        root = next((root for root in self.roots if root in path.parents), None)
        return (path.relative_to(root) if root else path).as_posix()

    def name(self, node: Any) -> str:
        test = "".join(node.nodeid.partition("::")[1:])
        # A parameter may be a path, which differs from agent to agent and from build to build.
        for root, word in self.roots.items():
            spelling = str(root).encode("unicode_escape").decode()
            if root.name and spelling in test:
                test = re.sub(rf"(?<![\w./]){re.escape(spelling)}(?![\w.])", word, test)
        return self.file(node.path) + test

    def end(self, reports: list[Any]) -> None:
        failed = next((report for report in reports if report.failed), None)
        skipped = next((report for report in reports if report.skipped), None)
        details: dict[str, object] = {}
        if failed:
            outcome, self.has_failure = "failed", True
            print(failed.longreprtext, file=sys.stderr)
            crash = getattr(failed.longrepr, "reprcrash", None)
            lines = crash.message.splitlines() if crash else failed.longreprtext.splitlines()[-1:]
            stage = "" if failed.when == "call" else f"error in {failed.when}: "
            details["reason"] = (stage + " ".join(" ".join(lines).split()))[:400]
        elif skipped:
            outcome, expected = "skipped", getattr(skipped, "wasxfail", None)
            why = str(skipped.longrepr[2]) if expected is None else f"expected failure: {expected}"
            details["reason"] = " ".join(why.split())[:400]
        elif any(report.when == "call" for report in reports):
            outcome = "passed"
        else:
            outcome = "interrupted"
            details = {"reason": "pytest did not call the test", "unsupported": True}
        self.say("gfxfarm-event", {"ended": {"outcome": outcome, "details": details}})

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        # One process has one device, so pytest-xdist must start no more.
        vars(config.option).update(dist="no", tx=[], numprocesses=0)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if self.wanted is None or not collection_path.is_file():
            return None
        is_wanted = collection_path.name == "__init__.py" or self.file(collection_path) in self.files
        return None if is_wanted else True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.passed:
            return
        self.has_failure |= report.failed
        own = self.name(collector)
        if self.wanted is None:
            self.say("gfxfarm-case", own)
        for name, case in (self.wanted or {}).items():
            if name == own or name.startswith((own + "::", own + "/")):
                self.say("gfxfarm-event", {"began": case})
                self.end([report])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        yield
        named = {self.name(item): item for item in items}
        if self.wanted is None:
            for name in named:
                self.say("gfxfarm-case", name)
            items.clear()
        else:
            items[:] = [item for name, item in named.items() if name in self.wanted]
            self.cases = {id(item): self.wanted[name] for name, item in named.items() if name in self.wanted}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        # Tests outside pytest's root directory can share a node id, so that cannot tell them apart.
        self.running = self.cases[id(item)]
        yield

    def pytest_runtest_logstart(self) -> None:
        self.say("gfxfarm-event", {"began": self.running})

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)

    def pytest_runtest_logfinish(self) -> None:
        if self.reports and self.reports[-1].outcome != "rerun":
            self.end(self.reports)
        self.reports = []


def main() -> None:
    plugin = Plugin(sys.argv[1], json.loads(sys.argv[2]))
    own = ["--capture=no", "--continue-on-collection-errors", "--maxfail=0", "--no-summary", "-q"]
    arguments, sys.argv = sys.argv[3:], ["pytest"]
    code = pytest.main(arguments + own, [plugin])
    is_explained = code == pytest.ExitCode.TESTS_FAILED and plugin.has_failure
    if code in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) or is_explained:
        plugin.say("gfxfarm-done", None)
    sys.exit(code)


main()
