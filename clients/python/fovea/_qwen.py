"""What the helpers for language models share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .arrays import Embedding

if TYPE_CHECKING:
    import torch

_PATCHES_PER_TOKEN = 4


def is_qwen(family: str) -> bool:
    return family.startswith("qwen")


def _fault(embedding: Embedding) -> str | None:
    if embedding.family and not is_qwen(embedding.family):
        return f"from a {embedding.family} model"
    if len(embedding.shape) != 2 or embedding.dtype == "binary":
        return f"{embedding.dtype} of shape {embedding.shape}"
    if embedding.shape[0] * _PATCHES_PER_TOKEN != math.prod(embedding.grid_thw):  # its family is not known
        return f"{embedding.shape[0]} tokens for a grid of {embedding.grid_thw}"
    return "normalized" if embedding.normalized else None


def check_tokens(embeddings: Sequence[Embedding]) -> None:
    for embedding in embeddings:
        if isinstance(embedding, Exception):  # map() yields errors among its results
            raise embedding
        if fault := _fault(embedding):
            raise ValueError(
                f"an embedding is {fault}: "
                "a language model needs a Qwen tower's tokens, not normalized, in any dtype but binary"
            )


def is_video(embedding: Embedding) -> bool:
    return embedding.timestamps is not None


def join(embeddings: Sequence[Embedding]) -> tuple[torch.Tensor, torch.Tensor]:
    """Concatenates the embeddings' rows, and stacks their grids."""
    import torch

    return torch.cat([e.torch() for e in embeddings]), torch.tensor([e.grid_thw for e in embeddings])
