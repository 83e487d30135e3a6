"""Checks the register tiles' innermost loops in a compiler's assembly, without running them.

usage: loops.py STUB.c COMPILER [FLAG...]

Fails if a tile moves a vector to or from the stack, or if llvm-mca's model of a Neoverse core runs
the fullest NEON tile at under 90% of its peak.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

FLAGS = ["-O3", "-g0", "-fPIC", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
NEOVERSE_PEAKS = {"n1": 2, "n2": 2, "v1": 4, "v2": 4}  # vector multiply-adds per cycle
MULTIPLY_ADD = re.compile(r"fmla\s+v|vfmadd\d+p|vdpbf16ps")
OTHER_ARITHMETIC = re.compile(r"v?f?(mul|sub|div|max)\w*\s+[v%][xyz\d]")
BRANCH = re.compile(r"(j\w+|b\.?\w\w|[ct]bn?z)\s.*(\.L\w+)$")
SPILL = re.compile(r"\b[qds]\d+, \[sp|mm\d.*\(%rsp\)|\(%rsp\).*mm\d")


def multiply_adds(loop: list[str]) -> int:
    return sum(bool(MULTIPLY_ADD.match(line)) for line in loop)


def tile_loops(assembly: str) -> Iterator[list[str]]:
    """Loops without inner branches, whose only arithmetic is 8 or more multiply-adds."""
    label, body = None, []
    for raw in assembly.splitlines():
        line = re.sub(r"//.*|# .*", "", raw).strip()
        if line.endswith(":"):
            label, body = line[:-1], []
        elif branch := BRANCH.match(line):
            is_tile = multiply_adds(body) >= 8 and not any(map(OTHER_ARITHMETIC.match, body))
            if branch[2] == label and is_tile:
                yield body
            label = None
        elif line and not line.startswith("."):
            body.append(line)


def share_of_peak(loop: list[str], core: str) -> float:
    mca = [os.environ.get("LLVM_MCA", "llvm-mca-19"), "-mtriple=aarch64", f"-mcpu=neoverse-{core}"]
    report = subprocess.check_output([*mca, "-iterations=1000"], input="\n".join(loop), text=True)
    cycles = int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 1000
    return multiply_adds(loop) / cycles / NEOVERSE_PEAKS[core]


def main(stub: str, *compiler: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        assembly = Path(folder, "kernels.s")
        subprocess.run([*compiler, *FLAGS, "-S", stub, "-o", assembly], check=True)
        loops = list(tile_loops(assembly.read_text()))
    spills = sum(any(map(SPILL.search, loop)) for loop in loops)
    print(f"{' '.join(compiler)} {stub}: {spills} of {len(loops)} tile loops spill")
    fullest = min(loops, key=lambda loop: len(loop) / multiply_adds(loop))
    is_neon = any(line.startswith("fmla") for line in fullest)
    shares = {core: share_of_peak(fullest, core) for core in NEOVERSE_PEAKS if is_neon}
    for core, share in shares.items():
        print(f"  Neoverse {core.upper()}: {share:.0%} of peak")
    return not spills and all(share >= 0.9 for share in shares.values())


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
