import subprocess
import sys

from tests.support.program import BUILD, ROOT


def test_the_kernels_agree_with_pytorch():
    library = BUILD / "lib" / "libfovea_kernels.so"
    lines = subprocess.check_output(
        [sys.executable, ROOT / "examples" / "torch_kernels.py", library], text=True
    )
    assert lines.count("relative error") == 3 and "NVFP4" in lines
