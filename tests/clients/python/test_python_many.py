"""Several inputs in one request."""

import asyncio

import numpy as np
import pytest

import fovea
from tests.clients.scripted_server import final
from tests.support.program import PHOTO, PICTURES

FRAME = np.arange(48 * 64 * 3, dtype=np.uint8).reshape(48, 64, 3)


@pytest.mark.parametrize(("output", "shared"), [("pooled", False), ("tokens", True)])
def test_each_input_gets_what_it_would_alone(client, output, shared):
    good = {1: PHOTO, 3: FRAME, 5: fovea.Frames([FRAME, FRAME]), 6: PICTURES / "odd.png"}
    bad = {0: "absent.jpg", 2: b"no picture", 4: fovea.Text("\ud800"), 7: None}
    results = client.embed_many((media for _, media in sorted((good | bad).items())), output=output)
    assert len(results) == 8
    for place, media in good.items():
        assert results[place].shared == shared
        assert np.array_equal(results[place].numpy(), client.embed(media, output=output).numpy())
    assert all(results[place].of_item for place in bad)
    assert "absent.jpg" in str(results[0]) and "valid Unicode" in str(results[4])


def test_nothing_is_sent_if_nothing_can_be_read(client):
    assert client.embed_many([]) == []
    assert [type(result) for result in client.embed_many(["absent.jpg"])] == [fovea.BadMedia]
    with pytest.raises(TypeError, match="an iterable of inputs"):
        client.embed_many("photo.jpg")
    with pytest.raises(TypeError, match="one string, not a list"):
        client.embed(fovea.Text(["a", "b"]))


def test_the_async_client_gives_the_same(client, qwen):
    async def ask():
        async with fovea.AsyncClient(qwen.endpoint) as other:
            return await other.embed_many([PHOTO, b"no picture"])

    good, bad = asyncio.run(ask())
    assert np.array_equal(good.numpy(), client.embed(PHOTO).numpy()) and isinstance(bad, fovea.Error)


def test_the_request_must_fit_and_its_answer_be_whole(scripted, patient):
    server = scripted(final())
    with fovea.Client(server.endpoint) as client:
        with pytest.raises(fovea.TooLarge, match="3 items exceed the server's max_items of 2"):
            client.embed_many([b"a", b"b", b"c"])
        with pytest.raises(fovea.Internal, match="1 results came for 2 items"):
            client.embed_many([b"a", fovea.Text("\N{FOX FACE}")])
    (request,) = server.embeds
    assert request.header["items"] == [{"type": "auto"}, {"type": "text"}]
    assert request.payloads == [b"a", "\N{FOX FACE}".encode()]
