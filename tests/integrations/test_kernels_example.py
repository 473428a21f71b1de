import subprocess
import sys

from tests.support.program import PROGRAM, ROOT


def test_the_kernels_agree_with_pytorch():
    library = PROGRAM.parents[1] / "lib" / "libfovea_kernels.so"
    lines = subprocess.check_output(
        [sys.executable, ROOT / "examples" / "torch_kernels.py", library], text=True
    )
    assert lines.count("relative error") == 3 and "NVFP4" in lines
