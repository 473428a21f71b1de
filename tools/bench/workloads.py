"""What is measured: the models and sizes, in full and in a tiny form that only exercises the harness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tests.support.program import TEXT_SIGLIP
from tools.bench.results import Target
from tools.reference.recipes import RECIPES

PATCH = 16
PATCH_VALUES = 3 * 2 * PATCH * PATCH
MEGAPIXEL = 1024 * 1024
QUERY = "a photo of two dogs running on the beach"


@dataclass(frozen=True)
class Workload:
    batch: int
    width: int
    height: int
    patch: int = PATCH

    @property
    def patches(self) -> int:
        return (self.width // self.patch) * (self.height // self.patch)

    def __str__(self) -> str:
        size = f"{self.width}²" if self.width == self.height else f"{self.width}×{self.height}"
        return f"{self.batch} × {size}"


@dataclass(frozen=True)
class Model:
    """fovea loads a checkpoint made from the recipe, and the peers build the model that it configures."""

    label: str
    recipe: str

    @property
    def family(self) -> str:
        return str(RECIPES[self.recipe].config["model_type"])

    @property
    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = RECIPES[self.recipe].config
        return {
            key: value for key, value in config.get("vision_config", config).items() if key != "model_type"
        }


@dataclass(frozen=True)
class Clip:
    """H.264 at 30 frames a second."""

    width: int
    height: int
    seconds: int


@dataclass(frozen=True)
class Suite:
    small_tower: Model
    large_tower: Model
    dinov2: Model
    photo_model: Model  # so small that decoding sets the pace
    tower_workloads: list[Workload]
    encoders: list[tuple[Model, Workload, Target]]
    windowed_tower: tuple[Model, Workload]  # of whole windows, which the peer can batch
    text_models: list[Model]
    window_shapes: list[tuple[int, ...]]  # batch, windows, heads, size, head_dim; as fovea-check has them
    cpu_encoder_workloads: list[Workload]
    cpu_photo_workload: Workload  # for the photo model
    cpu_tower_workloads: list[Workload]
    attention_shapes: list[tuple[int, int]]  # pictures, patches in each; fovea-check must time these too
    embedded_patches: int
    square_product: int
    jpeg_sizes: list[tuple[int, int]]
    unseen_sizes: list[tuple[int, int]]
    huge_size: tuple[int, int]
    max_pixels: int
    load_seconds: float
    concurrency: int
    stock_pictures: int
    clip: Clip
    api_model: str  # whole, since Infinity loads both towers
    server_cores: int = 4  # in the sections that hold the server to a few
    with_peers: bool = True
    rows: tuple[str, ...] = ()  # those asked for by name
    columns: tuple[str, ...] = ()

    def chosen_rows(self, names: Sequence[str]) -> list[str]:
        """Of one section's rows, those that were asked for, or all if none of them was."""
        return [name for name in names if name in self.rows] or list(names)

    def has_column(self, name: str) -> bool:
        return not self.columns or name in self.columns

    def has_peer(self, name: str) -> bool:
        return self.with_peers and self.has_column(name)

    def saturating_flags(self) -> list[object]:
        """For a `fovea load` that keeps a server busy."""
        timing = ["--warmup", self.load_seconds / 4, "--duration", self.load_seconds]
        return ["--concurrency", self.concurrency, "--connections", 8, *timing]


FULL = Suite(
    small_tower=Model("2B", "2b"),
    large_tower=Model("8B", "8b"),
    dinov2=Model("DINOv2-S", "dinov2-small"),
    photo_model=Model("ViT-B/16", "vit-base"),
    tower_workloads=[
        Workload(1, 448, 448),
        Workload(1, 1024, 1024),
        Workload(32, 448, 448),
        Workload(8, 1024, 1024),
        Workload(1, 2048, 1280),
    ],
    encoders=[
        (Model("ViT-B/16", "vit-base"), Workload(128, 224, 224), Target(1.2, 1.5)),
        (Model("DINOv2-S", "dinov2-small"), Workload(128, 224, 224), Target(1.2, 1.5)),
        (Model("Swin-T", "swin-tiny"), Workload(128, 224, 224), Target(1.5, 3)),
        (Model("CLIP L/14", "clip-l14"), Workload(64, 224, 224), Target(1.15, 1.4)),
        (Model("SigLIP so400m", "siglip-so400m"), Workload(64, 384, 384), Target(1.15, 1.4)),
    ],
    windowed_tower=(Model("Qwen2.5-VL", "qwen2.5-vl"), Workload(1, 1008, 1008, patch=14)),
    text_models=[Model("SigLIP 2 B/16", "siglip2-base-text"), Model("CLIP B/32", "clip-b32-text")],
    window_shapes=[(6, 12, 40, 60, 32), (12, 6, 80, 60, 32)],
    cpu_encoder_workloads=[Workload(1, 224, 224), Workload(16, 224, 224)],
    cpu_photo_workload=Workload(1, 224, 224),
    cpu_tower_workloads=[Workload(1, 448, 448)],
    attention_shapes=[(1, 784), (32, 784), (8, 4096), (1, 10240)],
    embedded_patches=10240,
    square_product=8192,
    jpeg_sizes=[(640, 480), (1920, 1080)],
    unseen_sizes=[(500, 375), (777, 555), (1111, 833)],
    huge_size=(16320, 12240),
    max_pixels=MEGAPIXEL,
    load_seconds=2.5,
    concurrency=64,
    stock_pictures=128,
    clip=Clip(1920, 1080, 60),
    api_model="google/siglip-base-patch16-224",
)

TINY = Suite(
    small_tower=Model("tiny", "qwen3_vl"),
    large_tower=Model("tiny too", "qwen3_vl"),
    dinov2=Model("tiny DINOv2", "dinov2"),
    photo_model=Model("tiny ViT", "vit"),
    tower_workloads=[Workload(2, 288, 256)],
    encoders=[(Model("tiny ViT", "vit"), Workload(2, 48, 48), Target(1.2, 1.5))],
    windowed_tower=(Model("shallow Qwen2.5-VL", "qwen2.5-vl-shallow"), Workload(1, 224, 112, patch=14)),
    text_models=[Model("tiny CLIP", "tiny-clip-text")],
    window_shapes=[(6, 12, 40, 60, 32)],
    cpu_encoder_workloads=[Workload(2, 56, 56)],
    cpu_photo_workload=Workload(1, 48, 48),
    cpu_tower_workloads=[Workload(1, 256, 256)],
    attention_shapes=[(1, 784)],
    embedded_patches=784,
    square_product=256,
    jpeg_sizes=[(320, 240), (400, 300)],
    unseen_sizes=[(333, 255)],
    huge_size=(2000, 1500),
    max_pixels=320 * 320,
    load_seconds=0.5,
    concurrency=8,
    stock_pictures=16,
    clip=Clip(320, 180, 4),
    api_model=str(TEXT_SIGLIP),
)

HEADS = 16
HEAD_SIZES = [64, 72]


def tower_flops(model: Model, workload: Workload) -> float:
    config = model.config
    width, tokens = config["hidden_size"], workload.batch * workload.patches
    block = 2 * tokens * width * (4 * width + 2 * config["intermediate_size"] + 2 * workload.patches)
    merger = 2 * tokens * width * (4 * width + config["out_hidden_size"])
    mergers = 1 + len(config["deepstack_visual_indexes"])
    return float(2 * tokens * PATCH_VALUES * width + config["depth"] * block + mergers * merger)


def block_weights(model: Model) -> int:
    config = model.config
    return int(
        config["depth"]
        * config["hidden_size"]
        * (4 * config["hidden_size"] + 2 * config["intermediate_size"])
    )


def attention_flops(pictures: int, patches: int, head_size: int) -> float:
    return 4.0 * pictures * HEADS * patches**2 * head_size
