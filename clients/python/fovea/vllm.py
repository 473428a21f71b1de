"""Embeddings from a Qwen tower, as vLLM's inputs. vLLM itself is not imported."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ._qwen import check_tokens, is_video, join
from .arrays import Embedding


def placeholder(embedding: Embedding) -> str:
    """The text that stands for the embedding in a prompt. vLLM expands it, adding a video's timestamps."""
    check_tokens([embedding])
    return f"<|vision_start|><|{'video' if is_video(embedding) else 'image'}_pad|><|vision_end|>"


def multi_modal_data(embeddings: Sequence[Embedding]) -> dict[str, dict[str, Any]]:
    """For an offline `LLM(enable_mm_embeds=True)`. Give the embeddings in the prompt's order."""
    check_tokens(embeddings)
    import torch

    data: dict[str, dict[str, Any]] = {}
    if images := [e for e in embeddings if not is_video(e)]:
        rows, grids = join(images)
        data["image"] = {"image_embeds": rows, "image_grid_thw": grids}
    if videos := [e for e in embeddings if is_video(e)]:
        rows, grids = join(videos)
        data["video"] = {
            "video_embeds": rows,
            "video_grid_thw": grids,
            # In single precision, some times would round to another tenth of a second in the prompt.
            "timestamps": [torch.tensor(e.timestamps, dtype=torch.float64) for e in videos],
        }
        if videos[0].second_per_grid_ts:  # other models have none, and a zero would stop their time
            data["video"]["second_per_grid_ts"] = torch.tensor([e.second_per_grid_ts for e in videos])
    return data


def content_part(embedding: Embedding, encoding: Literal["torch", "npy"] = "torch") -> dict[str, Any]:
    """One entry of a chat message's `content`, for `vllm serve --enable-mm-embeds`.

    "npy" needs no PyTorch here, but a recent vLLM, and widens bf16 to twice the bytes.
    """
    check_tokens([embedding])

    def encode(value: Embedding | np.typing.NDArray[Any]) -> str:
        file = io.BytesIO()
        if encoding == "npy":
            np.save(file, np.asarray(value))
        else:
            import torch

            torch.save(value.torch() if isinstance(value, Embedding) else torch.from_numpy(value), file)
        return base64.b64encode(file.getbuffer()).decode()

    kind = "video" if is_video(embedding) else "image"
    fields = {
        f"{kind}_embeds": encode(embedding),
        f"{kind}_grid_thw": encode(np.array(embedding.grid_thw, np.int64)),
    }
    if is_video(embedding):
        fields["timestamps"] = encode(np.array(embedding.timestamps, np.float64))
    if embedding.second_per_grid_ts:
        fields["second_per_grid_ts"] = encode(np.array(embedding.second_per_grid_ts, np.float32))
    return {"type": f"{kind}_embeds", f"{kind}_embeds": fields}
