"""What each precision costs trained towers on real pictures, by `fovea compare`, as a Markdown table.

    python -m tools.measure.precision PICTURES [--device cuda] [--kernels sm80]

Exits with 1 if int8 has a mean pooled cosine below 0.998, or more than half of fp8's error in the tokens.
A precision that the device refuses is left out, with the reason.
"""

import argparse
import json
import subprocess
import sys
from typing import Any

from tests.support.program import PROGRAM

MODELS = ["facebook/dinov2-small", "google/vit-base-patch16-224", "google/siglip-base-patch16-224"]
LEAST_COSINE, MOST_SHARE_OF_FP8 = 0.998, 0.5
Reports = dict[str, Any]  # by precision


def compare(model: str, given: argparse.Namespace) -> Reports:
    reports = {}
    for precision in given.precisions:
        command = [str(PROGRAM), "compare", given.pictures, "--json", "--layer-seconds=0", f"--model={model}"]
        command += [f"--precision={precision}", f"--device={given.device}"]
        command += [f"--kernels={given.kernels}"] if given.kernels else []
        done = subprocess.run(command, capture_output=True, text=True, timeout=3600)
        if done.returncode == 0:
            reports[precision] = json.loads(done.stdout)
        else:
            reason = done.stderr.strip().rpartition("\n")[2]
            print(f"left out {model} in {precision}: {reason}", file=sys.stderr)
    return reports


def row(precision: str, reports: Reports) -> list[str]:
    tokens, pooled = reports[precision]["tokens"], reports[precision]["pooled"]
    return [
        f"`{precision}`",
        f"{tokens['error']:.1%}",
        f"{tokens['mean_cosine']:.4f}",
        f"{pooled['error']:.1%}",
        f"{pooled['mean_cosine']:.4f}",
    ]


def judge(reports: Reports) -> tuple[bool, str]:
    """Whether int8 keeps its bounds, and the figures that say so."""
    if "int8" not in reports:
        return False, "int8 did not run"
    cosine, error = reports["int8"]["pooled"]["mean_cosine"], reports["int8"]["tokens"]["error"]
    shares = {name: error / reports[name]["tokens"]["error"] for name in ("fp8", "bf16") if name in reports}
    figures = [f"pooled cosine {cosine:.5f}", *(f"{x:.2f} x {name}'s error" for name, x in shares.items())]
    return cosine >= LEAST_COSINE and shares.get("fp8", 0) <= MOST_SHARE_OF_FP8, ", ".join(figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pictures", help="a folder")
    parser.add_argument("--models", nargs="+", default=MODELS, help="names or folders")
    parser.add_argument("--precisions", nargs="+", default=["bf16", "int8", "fp8", "nvfp4"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--kernels")
    given = parser.parse_args()

    results = {model: compare(model, given) for model in given.models}
    print("| Weights | Precision | Tokens: error | Tokens: cosine | Pooled: error | Pooled: cosine |")
    print("|---" * 6 + "|")
    for model, reports in results.items():
        for index, precision in enumerate(reports):
            print(f"|{'' if index else f' `{model}`'} | {' | '.join(row(precision, reports))} |")
    print()
    verdicts = {model: judge(reports) for model, reports in results.items() if "int8" in given.precisions}
    for model, (kept, figures) in verdicts.items():
        print(f"{model} in int8: {figures}{'' if kept else ': MISSED'}")
    return 0 if all(kept for kept, _ in verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
