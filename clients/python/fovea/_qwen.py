"""What the helpers for language models share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .arrays import Embedding

if TYPE_CHECKING:
    import torch


def check_tokens(embeddings: Sequence[Embedding]) -> None:
    for embedding in embeddings:
        if isinstance(embedding, Exception):  # map() yields errors among its results
            raise embedding
        if len(embedding.shape) != 2 or embedding.dtype == "binary":
            raise ValueError(
                f"an embedding is {embedding.dtype} of shape {embedding.shape}: "
                "a language model needs a Qwen tower's tokens, in any dtype but binary"
            )


def is_video(embedding: Embedding) -> bool:
    return embedding.timestamps is not None


def join(embeddings: Sequence[Embedding]) -> tuple[torch.Tensor, torch.Tensor]:
    """Concatenates the embeddings' rows, and stacks their grids."""
    import torch

    return torch.cat([e.torch() for e in embeddings]), torch.tensor([e.grid_thw for e in embeddings])
