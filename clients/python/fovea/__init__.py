"""A client for fovea, which turns pictures and video into embeddings.

with fovea.Client("tcp://127.0.0.1:5555") as client:
    vector = client.embed("photo.jpg", output="pooled").numpy()
"""

from .arrays import Array, Embedding, Part, Plan
from .async_client import AsyncClient
from .client import Client
from .errors import (
    BadMedia,
    BadRequest,
    Cancelled,
    Deadline,
    Error,
    Internal,
    Mismatch,
    Timeout,
    TooLarge,
    Unavailable,
    Unsupported,
)
from .media import Crops, Frames, Media, Picture, Raw, Text, Video
from .options import Connection, Options
from .server import Server

__all__ = [
    "Array",
    "AsyncClient",
    "BadMedia",
    "BadRequest",
    "Cancelled",
    "Client",
    "Connection",
    "Crops",
    "Deadline",
    "Embedding",
    "Error",
    "Frames",
    "Internal",
    "Media",
    "Mismatch",
    "Options",
    "Part",
    "Picture",
    "Plan",
    "Raw",
    "Server",
    "Text",
    "Timeout",
    "TooLarge",
    "Unavailable",
    "Unsupported",
    "Video",
]
