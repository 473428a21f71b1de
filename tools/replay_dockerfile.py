"""Carries out docker/Dockerfile in chroots, where there is no container engine. Needs root.

    debootstrap --variant=minbase trixie /tmp/trixie
    python -m tools.replay_dockerfile cpu /tmp/stages BASE_IMAGE=/tmp/trixie -- fovea --version

Folders stand for images. Each stage stays in WORK, and is made only if it is missing there. The command after
`--` runs as the target's user, with its environment; `HEALTHCHECK` stands for the image's health check.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PATH = "/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
Instruction = tuple[str, str]


@dataclass
class Image:
    folder: Path
    environment: dict[str, str] = field(default_factory=dict)
    user: str = "0"
    health_check: list[str] = field(default_factory=list)

    def command(self, words: list[str], variables: dict[str, str]) -> list[str]:
        environment = [f"{k}={v}" for k, v in {"PATH": PATH, **variables, **self.environment}.items()]
        enter = 'mount -t proc proc "$1/proc" && shift && exec chroot "$@"'
        chroot = [f"--userspec={self.user}", str(self.folder), "env", "-i", *environment, *words]
        return ["unshare", "--mount", "sh", "-c", enter, "sh", str(self.folder), *chroot]


def parse(text: str) -> dict[str, list[Instruction]]:
    stages: dict[str, list[Instruction]] = {"": []}
    name = ""
    for line in re.sub(r"(?m)^#.*\n", "", text).replace("\\\n", "").splitlines():
        verb, _, rest = line.partition(" ")
        if verb == "FROM":
            rest, name = rest.split(" AS ")
        if verb:
            stages.setdefault(name, []).append((verb, rest))
    return stages


def copy(source: Path, target: Path) -> None:
    subprocess.run(["cp", "-a", f"{source}/.", target], check=True)


def copy_tree(target: Path) -> None:
    listing = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT)
    for name in map(os.fsdecode, filter(None, listing.split(b"\0"))):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, target / name)


def make(name: str, stages: dict[str, list[Instruction]], work: Path, given: dict[str, str]) -> Image:
    (_, origin), *steps = stages[name]
    base = make(origin, stages, work, given) if origin in stages else Image(Path(given[origin.strip("${}")]))
    fresh = not (work / name).exists()
    image = replace(base, folder=work / f"{name}.draft", environment=dict(base.environment))
    if fresh:
        shutil.rmtree(image.folder, ignore_errors=True)
        copy(base.folder, image.folder)
    arguments: dict[str, str] = {}
    for verb, rest in steps:
        if verb == "ARG":
            key, _, default = rest.partition("=")
            arguments[key] = given.get(key, default)
        elif verb == "ENV":
            image.environment |= dict(pair.split("=", 1) for pair in rest.split())
        elif verb == "USER":
            image.user = rest
        elif verb == "HEALTHCHECK":
            image.health_check = json.loads(rest.partition(" CMD ")[2])
        elif verb == "RUN" and fresh:
            subprocess.run(image.command(["sh", "-c", rest], arguments), check=True)
        elif verb == "COPY" and fresh:
            *stage, source, target = rest.split()
            if stage:
                other = make(stage[0].removeprefix("--from="), stages, work, given)
                copy(other.folder / source[1:], image.folder / target[1:])
            else:
                copy_tree(image.folder / target[1:])
    if fresh:
        image.folder.rename(work / name)
    return replace(image, folder=work / name)


def main() -> None:
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    if split < 4:
        sys.exit(__doc__)
    (target, work, *pairs), words = sys.argv[1:split], sys.argv[split + 1 :]
    Path(work).mkdir(exist_ok=True)
    stages = parse((ROOT / "docker" / "Dockerfile").read_text())
    image = make(target, stages, Path(work).resolve(), dict(pair.split("=", 1) for pair in pairs))
    if words:
        os.execvp("unshare", image.command(image.health_check if words == ["HEALTHCHECK"] else words, {}))
    subprocess.run(["du", "-s", "--apparent-size", "--block-size=MB", image.folder], check=True)


if __name__ == "__main__":
    main()
