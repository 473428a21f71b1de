import os
import runpy
import signal
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import fovea
from fovea.ray import Embedder
from tests.support import pages
from tests.support.package import noise, serve
from tests.support.program import DINO, ROOT
from tests.support.waiting import wait_until

COUNT = 240


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    """A local Ray that keeps to loopback. Without a cluster's file, it asks clouds' metadata services."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        assert "ray" not in sys.modules, "Ray reads its settings on import"
        import ray

        ray.init(
            address="local", num_cpus=4, num_gpus=0, include_dashboard=False, object_store_memory=1 << 28
        )
        yield ray
        ray.shutdown()


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for index in range(COUNT):
        Image.fromarray(noise(40, 40, 3, seed=index)).save(folder / f"{index}.png")
    (folder / "broken.png").write_bytes((folder / "0.png").read_bytes()[:200])
    return folder


def check_each_input_appears_once(out, photos, **options):
    rows = pq.read_table(out).to_pylist()
    assert sorted(row["path"] for row in rows) == sorted(map(str, photos.iterdir()))
    with serve(DINO) as server, fovea.Client(server.endpoint) as client:
        for row, result in zip(rows, client.map((row["path"] for row in rows), **options), strict=True):
            assert "bytes" not in row
            if row["path"].endswith("broken.png"):
                assert row["error"].startswith("bad_media: ") and row["embedding"] is None
            else:
                assert np.array_equal(row["embedding"], result.numpy())
                assert (row["fingerprint"], row["error"]) == (result.fingerprint, None)


@pytest.mark.parametrize("victim", ["worker", "server"])
def test_a_process_is_killed_mid_job(ray, photos, tmp_path, victim):
    note = tmp_path / "killed"

    class Doomed(Embedder):
        """Once in the job, an actor that has already delivered batches kills the victim."""

        batches = 0

        def __call__(self, batch):
            self.batches += 1
            result = super().__call__(batch)
            if self.batches == 4:
                try:
                    with open(note, "x") as file:
                        file.write(str(self.server.process.pid))
                except FileExistsError:
                    return result
                os.kill(os.getpid() if victim == "worker" else self.server.process.pid, signal.SIGKILL)
            return result

    ray.data.read_binary_files(str(photos), include_paths=True, override_num_blocks=24).map_batches(
        Doomed,
        fn_constructor_args=(str(DINO),),
        fn_constructor_kwargs={"settings": {"device": "cpu", "threads": 1}},
        batch_format="pyarrow",
        batch_size=4,
        compute=ray.data.ActorPoolStrategy(size=2),
    ).write_parquet(str(tmp_path / "out"))
    check_each_input_appears_once(tmp_path / "out", photos)
    wait_until(lambda: not Path(f"/proc/{note.read_text()}/exe").exists())  # no server is left behind


def test_the_example(ray, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["ray_embed.py", str(DINO), str(photos), str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "ray_embed.py"), run_name="__main__")
    check_each_input_appears_once(tmp_path, photos, normalize=True, dtype="f16")


def test_the_guide(ray, tmp_path):
    assert pages.run(ROOT / "docs" / "ray.md", tmp_path) == 1
    assert pq.read_table(tmp_path / "vectors")["error"].to_pylist() == [None] * len(
        os.listdir(tmp_path / "photos")
    )
