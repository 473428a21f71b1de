"""Other projects' clients against the HTTP API, given only its address, and the guide that uses them."""

import io
import re

import infinity_client
import numpy as np
import openai
import pytest
from infinity_client.api.default import embeddings, embeddings_image, health, models
from infinity_client.models import ImageEmbeddingInput, OpenAIEmbeddingInputImage, OpenAIEmbeddingInputText
from infinity_client.vision_client import InfinityVisionAPI
from langchain_openai import OpenAIEmbeddings
from PIL import Image

from tests.support import pages
from tests.support.api import ANY_PORT, encoded, uri
from tests.support.program import PHOTO, ROOT, TEXT_SIGLIP
from tests.support.server import WIDE
from tests.support.waiting import wait_until

MODEL = str(TEXT_SIGLIP)
TEXTS = ["a photo of a cat", "une fusée 🚀"]


@pytest.fixture
def server(serve):
    return serve(TEXT_SIGLIP, api=ANY_PORT)


def url(server):
    return server.logged(r"API on (\S+)")


def vectors(reply):
    return np.array([entry.embedding for entry in reply.data], np.float32)


def test_openai(server):
    client = openai.OpenAI(base_url=f"{url(server)}/v1", api_key="unused")
    assert [model.id for model in client.models.list()] == [client.models.retrieve(MODEL).id] == [MODEL]
    inputs = [*TEXTS, uri(WIDE)]
    right = server.api().embed(input=inputs).vectors
    for options in {}, {"encoding_format": "float"}, {"extra_body": {"task": "retrieval.query"}}:
        assert np.array_equal(vectors(client.embeddings.create(model=MODEL, input=inputs, **options)), right)

    content = [{"type": "image_url", "image_url": {"url": uri(WIDE)}}]
    body = {"model": MODEL, "messages": [{"role": "user", "content": content}]}
    reply = client.post("/embeddings", cast_to=openai.types.CreateEmbeddingResponse, body=body)
    assert np.array_equal(vectors(reply), right[2:]) and reply.usage.total_tokens > 0


def test_openai_raises_its_own_errors(serve, tmp_path):
    (tmp_path / "keys").write_text("right")
    server = serve(TEXT_SIGLIP, api=ANY_PORT, api_key_file=tmp_path / "keys", max_request_bytes=100_000)
    client = openai.OpenAI(base_url=f"{url(server)}/v1", api_key="right")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").embeddings.create(model=MODEL, input="a")
    with pytest.raises(openai.NotFoundError, match="siglip"):
        client.embeddings.create(model="text-embedding-3-small", input="a")
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False") as raised:
        client.embeddings.create(model=MODEL, input=[[64, 6685]])  # as LangChain sends without its switch
    assert (raised.value.param, raised.value.code) == ("input", "unsupported")
    with pytest.raises(openai.APIStatusError, match="max_request_bytes"):
        client.embeddings.create(model=MODEL, input=uri(bytes(20_000_000)))


def test_openai_waits_out_a_full_queue(serve):
    server = serve(TEXT_SIGLIP, api=ANY_PORT, queue_bytes=1 << 20, stall_timeout_ms=100)
    server.api().begin(1 << 20, encoded(input="a").ljust((1 << 20) - 10))
    wait_until(lambda: server.metric("queue_bytes"))
    client = openai.OpenAI(base_url=url(server), api_key="unused", max_retries=5000)
    assert len(client.embeddings.create(model=MODEL, input=TEXTS).data) == 2
    assert server.metric('request_errors_total{code="busy"}') >= 2


def test_langchain(server):
    client = OpenAIEmbeddings(
        base_url=f"{url(server)}/v1", api_key="unused", model=MODEL, check_embedding_ctx_length=False
    )
    right = server.api().embed(input=TEXTS).vectors
    assert np.array_equal(np.float32(client.embed_documents(TEXTS * 600)), np.tile(right, (600, 1)))
    assert np.array_equal(np.float32(client.embed_query(TEXTS[1])), right[1])


def test_infinitys_generated_client(server):
    right = server.api().embed(input=[*TEXTS, uri(WIDE)]).vectors
    with infinity_client.Client(base_url=url(server), raise_on_unexpected_status=True) as client:
        assert health.sync(client=client)["unix"] > 0
        assert [model.id for model in models.sync(client=client).data] == [MODEL]
        texts = embeddings.sync(client=client, body=OpenAIEmbeddingInputText(input_=TEXTS))
        picture = embeddings.sync(client=client, body=OpenAIEmbeddingInputImage(input_=[uri(WIDE)]))
        older = embeddings_image.sync(client=client, body=ImageEmbeddingInput(input_=[uri(WIDE)]))
    assert np.array_equal(vectors(texts), right[:2])
    assert np.array_equal(vectors(picture), right[2:]) and np.array_equal(vectors(older), right[2:])


def test_infinitys_vision_client(server):
    client = InfinityVisionAPI(url=url(server), model=MODEL)
    picture, sent = Image.open(PHOTO), io.BytesIO()
    picture.save(sent, "JPEG")  # as the client does
    got = [client.embed(MODEL, TEXTS).result()[0], client.image_embed(MODEL, [picture]).result()[0]]
    right = server.api().embed(input=[*TEXTS, uri(sent.getvalue())]).vectors
    assert np.array_equal(np.concatenate(got[0] + got[1]), right)


def test_the_guide_runs_and_both_of_its_searches_agree(tmp_path, capsys):
    assert pages.run(ROOT / "docs" / "search-by-words.md", tmp_path, pages.TEXT_MODELS, with_openai=True) == 4
    printed = capsys.readouterr().out
    hits = re.findall(r"^(-?\d\.\d{3}) (photos/\S+)$", printed, re.MULTILINE)
    assert len(hits) == 6 and hits[:3] == hits[3:]
    tagged = re.findall(r"^(photos/\S+): \w+, share \d+%, match [\d.]+%$", printed, re.MULTILINE)
    assert len(tagged) == len(list((tmp_path / "photos").iterdir()))
