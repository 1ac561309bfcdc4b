"""Checks Sconce against PyTorch's own operator samples. Run it through `cargo xtask opinfo`."""

import argparse
import collections
import json
import pathlib
import random
import subprocess
import sys
import warnings

from torch.testing._internal.common_methods_invocations import op_db

from cases import MAPPED, cases, samples
from differences import explanation
from recording import DTYPES, Skip, missing

TESTED = [dtype for dtype, name in DTYPES.items() if name in ("f32", "i64", "bf16")]
SAMPLE_PER_OP = 4
LONGEST_SAMPLED = 3000


def lines_of(op, fates):
    """Yields the name and the JSON of each case of `op`, and counts what became of its samples."""
    for dtype in (dtype for dtype in TESTED if dtype in op.supported_dtypes("cpu")):
        for number, sample in enumerate(samples(op, dtype)):
            missing.clear()
            try:
                for suffix, case in cases(op, MAPPED[op.full_name], sample):
                    name = f"{op.full_name}/{DTYPES[dtype]}/{number}{suffix}"
                    yield name, json.dumps({"name": name} | case, separators=(",", ":"))
                fate = "mapped"
            except Skip as skip:
                fate = str(skip)
            fates[" ".join([fate + ":", *sorted(missing)])] += 1


def failures_of(runner, path, devices):
    """The messages for each case that fails on some device."""
    command = [runner, "--json", "--cases", path, *(f"--device={device}" for device in devices)]
    failures = collections.defaultdict(list)
    for result in json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["results"]:
        for failure in result["failures"]:
            failures[failure["name"].split(" (line")[0]].append(f"{result['device']}: {failure['message']}")
    return failures


def sampled(lines):
    """A seeded few of each op's cases. Short ones are preferred, to keep the file small."""
    by_op = collections.defaultdict(list)
    for name, line in lines.items():
        by_op[name.split("/")[0]].append(line)
    for op, own in sorted(by_op.items()):
        short = [line for line in own if len(line) <= LONGEST_SAMPLED] or [min(own, key=len)]
        yield from random.Random(op).sample(short, min(SAMPLE_PER_OP, len(short)))


def main():
    parser = argparse.ArgumentParser(prog="cargo xtask opinfo", description=__doc__.split(".")[0])
    parser.add_argument("ops", nargs="*", metavar="OP", help="only these ops, by PyTorch's names")
    parser.add_argument("--device", action="append", default=[], help="the default is each backend's CPU")
    parser.add_argument("--write-sample", type=pathlib.Path, metavar="FILE", help="write a seeded sample of the cases that pass")
    for hidden in ("--runner", "--folder"):
        parser.add_argument(hidden, type=pathlib.Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    wanted = set(args.ops or MAPPED)
    if unknown := wanted - (MAPPED.keys() & {op.full_name for op in op_db}):
        parser.error(f"these are not mapped ops of this PyTorch: {' '.join(sorted(unknown))}")

    warnings.simplefilter("ignore")
    lines, fates = {}, collections.defaultdict(collections.Counter)
    for done, op in enumerate((op for op in op_db if op.full_name in wanted), 1):
        if sys.stderr.isatty():
            print(f"\r[{done}/{len(wanted)}] {op.full_name:60}", end="", file=sys.stderr)
        lines.update(lines_of(op, fates[op.full_name]))
    args.folder.mkdir(parents=True, exist_ok=True)
    (args.folder / "cases.jsonl").write_text("".join(line + "\n" for line in lines.values()))
    (args.folder / "samples.json").write_text(json.dumps(fates, indent=1))

    failures, verdicts = failures_of(args.runner, args.folder / "cases.jsonl", args.device), collections.Counter()
    for name, messages in failures.items():
        reasons = [explanation(name, message) for message in messages]
        verdicts[reasons[0] if all(reasons) else "unexplained"] += 1
        if not all(reasons):
            print(name, messages[reasons.index(None)])
    passed = {name: line for name, line in lines.items() if name not in failures}
    if args.write_sample:
        args.write_sample.write_text("".join(line + "\n" for line in sampled(passed)))
    for reason, count in verdicts.most_common():
        print(f"{count:7} {reason}")
    ops = len({name.split("/")[0] for name in passed})
    print(f"{len(passed)} of {len(lines)} cases passed, in {ops} of PyTorch's {len(op_db)} ops; {verdicts['unexplained']} unexplained")
    return verdicts["unexplained"] > 0


if __name__ == "__main__":
    sys.exit(main())
