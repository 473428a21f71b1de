"""One peer in its own process: prepares, says so, and measures when told to. See tools.bench.pool."""

import importlib
import json
import os
import pickle
import sys

import torch


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever the libraries print goes to the log
    function, device, arguments = pickle.load(sys.stdin.buffer)
    module, name = function.split(".")
    torch.manual_seed(0)
    with torch.no_grad():
        measure = getattr(importlib.import_module(f"tools.bench.peers.{module}"), name)(device, *arguments)
        if device == "cuda":
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        print(json.dumps(True), file=answers)
        pickle.load(sys.stdin.buffer)
        print(json.dumps(measure()), file=answers)


if __name__ == "__main__":
    main()
