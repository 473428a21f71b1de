"""The sections, in the order they run. Those with peers come first, so that their workers are soon gone."""

from tools.bench.sections import api, cpu, decoding, encoders, footprint, kernels, serving, text

SECTIONS = {
    "towers": encoders.TOWERS,
    "edge": encoders.EDGE,
    "profile": encoders.PROFILE,
    "attention": kernels.ATTENTION,
    "windows": kernels.WINDOWS,
    "patch": kernels.PATCH,
    "encoders": encoders.ENCODERS,
    "text": text.TEXT,
    "jpeg": serving.JPEG,
    "photos": decoding.PHOTOS,
    "cpu": cpu.CPU,
    "precision": encoders.PRECISION,
    "nvfp4": kernels.FAKE_QUANTIZATION,
    "served": serving.SERVED,
    "api": api.API,
    "video": decoding.VIDEO,
    "startup": footprint.STARTUP,
    "memory": footprint.MEMORY,
}
