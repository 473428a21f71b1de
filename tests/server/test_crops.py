"""An item's `crops`: each entry has the bytes of that crop sent alone."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import fovea
from tests.support.program import DINO, PHOTO, embed_one, on_cpu
from tests.support.server import ODD, WIDE
from tests.support.waiting import wait_until
from tools.reference import checkpoints

NOISE = np.random.default_rng(0).integers(0, 256, (75, 101, 4), np.uint8)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def boxes_in(width, height, count):
    """The whole picture, its last pixel, and seeded ones."""
    rng, boxes = np.random.default_rng(count), [[0, 0, width, height], [width - 1, height - 1, 1, 1]]
    while len(boxes) < count:
        x, y = int(rng.integers(width)), int(rng.integers(height))
        boxes.append([x, y, int(rng.integers(width - x)) + 1, int(rng.integers(height - y)) + 1])
    return boxes


def cut(file, boxes):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    return [saved(upright.crop((x, y, x + w, y + h)), "PNG", compress_level=0) for x, y, w, h in boxes]


def check(client, file, count, **options):
    boxes = boxes_in(*ImageOps.exif_transpose(Image.open(io.BytesIO(file))).size, count)
    together = client.ask(file, items=[{"type": "image", "crops": boxes}], **options)
    alone = client.ask(*cut(file, boxes), **options)
    assert together.header["items"][0]["shape"] == [count, *alone.header["items"][0]["shape"]]
    assert together.header["items"][0]["grid_thw"] == alone.header["items"][0]["grid_thw"]
    assert together.header["fingerprint"] == alone.header["fingerprint"]
    assert together.frames[0] == b"".join(alone.frames)


@pytest.mark.parametrize("model", ["dinov2", "dinov3", "swin_padded"])
def test_whatever_the_format_and_orientation(serve, model):
    client, rgb = serve(model, batch_patches=64).client(), Image.fromarray(NOISE[..., :3])
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        check(client, saved(rgb, "JPEG", subsampling=orientation % 3, exif=exif), 6)
    for image, kind in [(Image.fromarray(NOISE), "PNG"), (rgb.convert("L"), "JPEG"), (rgb, "BMP")]:
        check(client, saved(image, kind), 6)


def test_whatever_is_asked_for(serve, qwen, tmp_path):
    client = serve(checkpoints.seeded("vit-classifier", tmp_path), batch_patches=30).client()
    for options in [
        {"output": "tokens", "dtype": "int8"},
        {"dtype": "binary"},
        {"output": "logits", "dtype": "bf16"},
        {"size": [32, 80], "layers": [2, 0]},
        {"decode": "fast", "size": [16, 16]},
    ]:
        check(client, WIDE, 7, **options)
    check(qwen.client(), WIDE, 7, output="pooled")


@pytest.mark.parametrize("form, size", [("nv12", 96 * 3 // 2), ("i420", 96 * 3 // 2), ("yuyv", 96 * 2)])
def test_an_odd_crop_of_a_raw_frame_keeps_each_pixels_chroma(serve, form, size):
    """The same pixels come from a frame whose every sample is doubled, where the crop is even."""
    client, data = serve("dinov2").client(), NOISE.ravel()[:size]
    if form == "yuyv":
        pairs = data.reshape(8, 6, 4)
        luma, u, v = pairs[..., ::2].reshape(8, 12), *(pairs[..., i].repeat(2, 1) for i in (1, 3))
    else:
        chroma = (
            data[96:].reshape(2, 4, 6) if form == "i420" else data[96:].reshape(4, 6, 2).transpose(2, 0, 1)
        )
        luma, (u, v) = data[:96].reshape(8, 12), chroma.repeat(2, 1).repeat(2, 2)
    doubled = np.stack([luma, u, luma, v], axis=-1)
    frame = {"type": "raw", "format": form, "width": 12, "height": 8}
    wide = {"type": "raw", "format": "yuyv", "width": 24, "height": 8}
    got = client.ask(data.tobytes(), items=[frame | {"crops": [[x, 3, 1, 4] for x in range(12)]}])
    columns = client.ask(doubled.tobytes(), items=[wide | {"crops": [[2 * x, 3, 1, 4] for x in range(12)]}])
    assert got.item_codes == ["ok"]
    assert got.frames == columns.frames


def test_32_crops_of_a_1080p_jpeg_take_one_decode_and_do_not_cancel_each_other(serve):
    server = serve("dinov2", batch_patches=128, cache_bytes="1MB")
    photo = saved(Image.fromarray(NOISE[..., :3]).resize((1920, 1080)), "JPEG")
    boxes = [[7 + 235 * (i % 8), 5 + 261 * (i // 8), 151 + i, 200 - i] for i in range(32)]
    with fovea.Client(server.endpoint) as client:
        got = client.embed(fovea.Crops(photo, np.array(boxes)), stream="door")
        wait_until(lambda: server.metric("patches_total") == 32 * 16)
        assert server.metric("decoded_pictures_total") == 1
        assert np.array_equal(got.numpy(), [each.numpy() for each in client.map(cut(photo, boxes))])
        assert np.array_equal(client.embed(fovea.Crops(photo, boxes[::-1])).numpy(), got.numpy()[::-1])


def test_a_bad_crop_fails_its_own_item_with_the_value_and_the_rule(serve, qwen):
    client = serve("dinov2").client()
    for box, words in [
        ([100, 0, 61, 10], "160 x 120"),
        ([0, 119, 1, 2], "160 x 120"),
        ([-1, 0, 5, 5], "within"),
        ([2**31 - 1, 0, 2**31 - 1, 5], "within"),
        ([0, 0, 0, 5], "positive"),
        ([9, 9, 5, -(2**31)], "positive"),
    ]:
        reply = client.ask(
            WIDE, ODD, items=[{"type": "auto", "crops": [[0, 0, 9, 9], box]}, {"type": "auto"}]
        )
        assert reply.item_codes == ["bad_request", "ok"]
        message = reply.header["items"][0]["error"]["message"]
        assert f"crops[1] is {box}" in message
        assert words in message

    for item, words in [
        ({"type": "image", "crops": []}, "items[0].crops must be an array of 1 to 1024"),
        ({"type": "image", "crops": [[0, 0, 1, 1]] * 1025}, "array of 1025"),
        ({"type": "image", "crops": [0, 0, 1, 1]}, "items[0].crops[0] must be an array of 4 integers, not 0"),
        ({"type": "image", "crops": [[0, 0, 1.5, 1]]}, "items[0].crops[0][2] must be an integer"),
        ({"type": "video", "crops": [[0, 0, 1, 1]]}, "items[0].crops"),
    ]:
        assert words in client.ask(WIDE, items=[item]).message

    reply = qwen.client().ask(WIDE, items=[{"type": "image", "crops": [[0, 0, 64, 64], [0, 0, 128, 64]]}])
    assert "8 rows, but crops[0] gives 4" in reply.header["items"][0]["error"]["message"]


def test_the_program_and_the_python_client_send_crops(serve, tmp_path):
    server = serve("dinov2")
    flags = [PHOTO, "--crops", "1,2,30,40", "--crops", "50,5,99,60", "--layers", "1"]
    here = embed_one(tmp_path, *on_cpu(DINO), *flags)
    assert here.shape == (2, 1, 17, 64)
    assert np.array_equal(embed_one(tmp_path, "--server", server.endpoint, *flags), here)
    boxes = [(1, 2, 30, 40), (50, 5, 99, 60)]
    with fovea.Client(server.endpoint) as client:
        for picture in (PHOTO, fovea.Picture(PHOTO), Image.open(PHOTO), np.asarray(Image.open(PHOTO))):
            assert np.array_equal(client.embed(fovea.Crops(picture, boxes), layers=range(1, 2)).numpy(), here)
        with pytest.raises(fovea.BadRequest, match="integers"):
            client.embed(fovea.Crops(PHOTO, [(0.5, 0, 9, 9)]))
        with pytest.raises(TypeError, match="Video"):
            client.embed(fovea.Crops(fovea.Video(PHOTO), boxes))


def test_the_records_of_crops_count_against_the_queue(serve):
    client = serve("dinov2", queue_bytes="1MiB").client()
    for count, code in [(64, "ok"), (1024, "too_large")]:
        item = {"type": "image", "crops": [[0, 0, 1, 1]] * count}
        assert client.ask(ODD, items=[item], dtype="binary").code == code
