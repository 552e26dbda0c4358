"""Measures the built-in kernels through `gfxfarm run`, on this machine's GPU.

Usage: measure.py GFXFARM LIST    where LIST holds MIOpenDriver commands

Runs the list as it is, its forward cases in fp32 (compare cudnn.py), a sweep of odd shapes, and a
drill. Exits 1 if one of them does not end as it should.
"""

import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GFXFARM, LIST = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).read_text()


def run(cases, **settings):
    """Returns the report's cases, and the seconds that the whole command took."""
    with tempfile.TemporaryDirectory() as folder:
        suite = dict(name="conv", kind="conv", runner="builtin", cases="cases.txt", **settings)
        Path(folder, "job.yaml").write_text(json.dumps(dict(name="kernels", suites=[suite])))
        Path(folder, "cases.txt").write_text(cases)
        command = [GFXFARM, "run", "job.yaml", "--state", "state", "--all-cases", "--json", "-"]
        start = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)
        return json.loads(done.stdout)["cases"], time.monotonic() - start


def measure(title, cases, **settings):
    cases, seconds = run(cases, **settings)
    for case in cases:
        if case["status"] != "passed":
            sys.exit(f"{title}: {case}")
    figures = [case["measurements"] for case in cases]
    kernel_ms, check_ms = (sum(it[name] for it in figures) for name in ["kernel_ms", "check_ms"])
    gflop = sum(it["gflops"] * it["kernel_ms"] for it in figures) / 1e3
    print(
        f"{title} on {cases[0]['target']}: {len(cases)} passed in {seconds:.1f} s; "
        f"checks {check_ms / 1e3:.2f} s; kernels {kernel_ms:.2f} ms, "
        f"{gflop:.1f} GFLOP, {gflop / kernel_ms:.1f} TFLOP/s"
    )
    return [case["name"] for case in cases]


def sweep():
    """Each type with each choice of three layouts, in 2D and 3D, and in all three directions."""
    rng = random.Random(1)
    for verb, axes, _ in itertools.product(["conv", "convfp16", "convbfp16"], ["hw", "dhw"], "abcd"):
        names = [f"NC{axes.upper()}", f"N{axes.upper()}C"]
        for layouts in itertools.product(names, repeat=3):
            flags = dict(zip(["in_layout", "fil_layout", "out_layout"], layouts))
            groups = rng.choice([1, 1, 2, 5])
            flags.update(spatial_dim=len(axes), batchsize=rng.randint(1, 5), group_count=groups)
            for name in ["in_channels", "out_channels"]:
                flags[name] = groups * rng.choice([1, 3, 16, 17, 64, 65, 130])
            for axis in axes:
                taps, dilation, pad = rng.randint(1, 4), rng.randint(1, 3), rng.randint(0, 3)
                flags[f"in_{axis}"] = max(rng.randint(1, 16), (taps - 1) * dilation + 1 - 2 * pad)
                flags[f"fil_{axis}"], flags[f"dilation_{axis}"] = taps, dilation
                flags[f"pad_{axis}"], flags[f"conv_stride_{axis}"] = pad, rng.randint(1, 3)
            yield f"MIOpenDriver {verb} " + " ".join(f"--{k} {v}" for k, v in flags.items())


def drill(names):
    expected = dict(stall="timed_out", crash="crashed", wrong_element="failed")
    rules = [dict(fault=fault, case=name) for fault, name in zip(expected, names)]
    cases, _ = run(LIST, include=names[:3], drill=rules, timeouts=dict(case="5s"))
    for rule in rules:
        (case,) = (case for case in cases if case["name"] == rule["case"])
        first = case["attempts"][0]
        print(f"drill, {rule['fault']}: {first}; then {case['status']}")
        if (first["outcome"], case["status"]) != (expected[rule["fault"]], "flaky"):
            sys.exit(1)


names = measure("the list", LIST)
measure("fp32 forward", re.sub(r"\bconvb?fp16\b", "conv", LIST), directions=["forward"])
measure("the sweep", "\n".join(sweep()))
drill(names)
