"""Makes a transformers Qwen3-VL, Qwen3.5 or Qwen4 model use a fovea server as its vision tower."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
import transformers
from transformers import BatchFeature
from transformers.models.qwen3_vl.modeling_qwen3_vl import BaseModelOutputWithDeepstackFeatures

from ._probe import Probe
from ._qwen import check_tokens, is_qwen, is_video, join
from .arrays import Embedding
from .client import Client
from .media import Media, as_picture, as_video
from .options import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MODEL_TYPES = ("qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "qwen4", "qwen4_moe", "qwen4_exp")
_IMAGE, _VIDEO = "<|image_pad|>", "<|video_pad|>"
_START, _END = "<|vision_start|>", "<|vision_end|>"
# Each of a video's frames gets a start and an end. Older processors also keep the chat template's outer pair.
_KEEPS_OUTER_PAIR = tuple(map(int, transformers.__version__.split(".")[:2])) < (5, 25)


class _Unpacker(torch.nn.Module):  # type: ignore[misc]
    """Replaces the tower. It is given finished tokens in place of pixels, and only reshapes them.

    Each token is spread over as many rows as it has patches. That gives the row count of real pixels, on
    which `generate` relies when it copies inputs for beams.
    """

    def __init__(self, config: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.spatial_merge_size = dtype, config.spatial_merge_size
        self.dim = config.out_hidden_size
        self.deepstack = len(getattr(config, "deepstack_visual_indexes", None) or ())
        self.columns = self.dim * (1 + self.deepstack)
        self.probe: Probe | None = None  # of the tower that this replaced

    def forward(self, packed: torch.Tensor, *_: Any, **__: Any) -> Any:
        if packed.shape[1] * self.spatial_merge_size**2 != self.columns:
            raise ValueError(
                "this model's tower is a fovea server: make its inputs with RemoteTower.inputs()"
            )
        main, *deepstack = packed.reshape(-1, self.columns).split(self.dim, dim=1)
        return BaseModelOutputWithDeepstackFeatures(pooler_output=main, deepstack_features=deepstack or None)


def _probe_of(model: Any) -> Probe | None:
    """None if the model has no tower with weights, and had none when an earlier RemoteTower came."""
    tower = getattr(model.base_model, "visual", None)
    if isinstance(tower, _Unpacker):
        return tower.probe
    weights = list(tower.parameters()) if tower else []
    if not weights or any(weight.is_meta for weight in weights):
        return None
    return Probe(tower, model.config.vision_config, quantized=getattr(model, "is_quantized", False))


class RemoteTower:
    """Removes the model's own tower, which frees its memory. `inputs` then takes the processor's place.

    With `check_weights`, the tower first runs on one small picture, and the server must give the same tokens.
    """

    def __init__(self, model: Any, tokenizer: Any, client: Client, *, check_weights: bool = True) -> None:
        if (kind := model.config.model_type) not in _MODEL_TYPES:
            raise ValueError(f"the model is a {kind}: expected one of {', '.join(_MODEL_TYPES)}")
        self._unpacker = _Unpacker(model.config.vision_config, model.dtype)
        info = client.info()
        if not is_qwen(info["family"]):
            raise ValueError(f"the server runs a {info['family']} model: the model needs its own Qwen tower")
        served = info["dim"], info["deepstack"]
        if served != (needed := (self._unpacker.dim, self._unpacker.deepstack)):
            raise ValueError(f"the server's width and deepstack count are {served}: the model needs {needed}")
        if check_weights:
            self._unpacker.probe = _probe_of(model)
            if self._unpacker.probe:
                self._unpacker.probe.check(client, info["model"])
            else:
                warnings.warn("the model's tower is not loaded, so the server's is not checked", stacklevel=2)
        self._checked_fingerprint = info["fingerprint"] if check_weights else None
        self._model, self._tokenizer, self._client = model, tokenizer, client
        self._patches_per_token = self._unpacker.spatial_merge_size**2
        model.base_model.visual = self._unpacker

    def inputs(
        self,
        text: str | Sequence[str],
        images: Sequence[Media | Embedding] = (),
        videos: Sequence[Media | Embedding] = (),
        **options: Unpack[Options],
    ) -> Any:
        """Keyword arguments for the model or its `generate`, on its device.

        `text` is a prompt after the chat template, or a batch of them. The pictures and videos come in the
        order of their placeholders, and may be embeddings kept from an earlier turn.
        """
        texts = [text] if isinstance(text, str) else list(text)
        for token, given in ((_IMAGE, images), (_VIDEO, videos)):
            if (count := sum(prompt.count(token) for prompt in texts)) != len(given):
                raise ValueError(f"the text has {count} of {token}, for {len(given)} inputs")
        embeddings = self._embed(images, videos, options)
        by_token = {_IMAGE: embeddings[: len(images)], _VIDEO: embeddings[len(images) :]}

        if not _KEEPS_OUTER_PAIR:
            texts = [prompt.replace(_START + _VIDEO + _END, _VIDEO) for prompt in texts]
        queues = {token: iter(group) for token, group in by_token.items()}
        pattern = "|".join(map(re.escape, by_token))
        expanded = [re.sub(pattern, lambda m: self._expand(next(queues[m[0]])), prompt) for prompt in texts]
        inputs = dict(self._tokenizer(expanded, padding=len(texts) > 1, return_tensors="pt"))
        ids, config = inputs["input_ids"], self._model.config
        inputs["mm_token_type_ids"] = (ids == config.image_token_id) + 2 * (ids == config.video_token_id)
        for token, pixels, grid in (
            (_IMAGE, "pixel_values", "image_grid_thw"),
            (_VIDEO, "pixel_values_videos", "video_grid_thw"),
        ):
            if by_token[token]:
                rows, inputs[grid] = join(by_token[token])
                inputs[pixels] = rows.reshape(len(rows) * self._patches_per_token, -1)
        return BatchFeature(inputs).to(self._model.device)

    def _embed(
        self, images: Sequence[Media | Embedding], videos: Sequence[Media | Embedding], options: Options
    ) -> list[Embedding]:
        options = options.copy()
        options["output"] = "tokens"
        options.setdefault("dtype", "bf16" if self._unpacker.dtype == torch.bfloat16 else "f32")
        started = [
            media if isinstance(media, Embedding) else self._client.submit(wrap(media), **options)
            for group, wrap in ((images, as_picture), (videos, as_video))
            for media in group
        ]
        embeddings = [e if isinstance(e, Embedding) else e.result() for e in started]
        check_tokens(embeddings)
        if [is_video(e) for e in embeddings] != [False] * len(images) + [True] * len(videos):
            raise ValueError("a video is among the images, or a picture among the videos")
        for embedding in embeddings:
            self._check_origin(embedding)
        return embeddings

    def _check_origin(self, embedding: Embedding) -> None:
        """One that was kept from an earlier turn may have come from any server."""
        if (columns := embedding.shape[1]) != self._unpacker.columns:
            raise ValueError(f"an embedding has {columns} columns: the model needs {self._unpacker.columns}")
        if self._checked_fingerprint and embedding.server_fingerprint not in (
            None,
            self._checked_fingerprint,
        ):
            raise ValueError(
                f"an embedding is from a server with the fingerprint {embedding.server_fingerprint}, "
                f"not {self._checked_fingerprint}: embed its file again, or pass check_weights=False"
            )

    @staticmethod
    def _expand(embedding: Embedding) -> str:
        tokens = embedding.shape[0]
        if embedding.timestamps is None:
            return _IMAGE * tokens
        frame = _START + _VIDEO * (tokens // len(embedding.timestamps)) + _END
        return "".join(f"<{time:.1f} seconds>{frame}" for time in embedding.timestamps)
