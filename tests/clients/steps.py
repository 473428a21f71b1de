"""Steps that several scenarios share. Each returns only once the client has seen its effect."""

from tests.clients.drivers import Driver
from tests.clients.scripted_server import Messages, Received, ScriptedServer, failure


def answer_and_sync(
    driver: Driver, server: ScriptedServer, requests: list[Received], answer: Messages
) -> None:
    """Answers held requests. The server must hold new ones too, since one more serves as a marker."""
    before = len(server.embeds)
    marker = driver.send("marker")
    driver.wait(lambda: len(server.embeds) > before)
    held = server.embeds[before]
    for request in requests:
        server.answer(request, answer)
    server.answer(held, failure("bad_media"))  # which teaches a client nothing about the server
    driver.finish(marker)


def begin_outage(driver: Driver, server: ScriptedServer) -> None:
    """Restarts the server frozen. A new `info` shows that the client has noticed. `thaw` ends the outage."""
    server.stop()
    server.start(frozen=True)
    driver.run_until(lambda: server.of_op("info"))


def open_preferring(driver: Driver, first: ScriptedServer, other: ScriptedServer, **settings: object) -> None:
    """Opens the client on two servers, of which `other` reports a long queue. Both must be answering."""
    driver.open(first, other, **settings)
    other.facts["queued_patches"] = 10**6
    assert set(driver.ask(2)) == {first.endpoint, other.endpoint}
    first.forget()
    other.forget()
