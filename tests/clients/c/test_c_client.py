"""What only the C client does. The scenarios that it shares with the Python client are one folder up."""

import pytest

from tests.clients.drivers import TICK
from tests.clients.scripted_server import HOLD, PATCHES, failure, final
from tests.clients.steps import begin_outage


@pytest.fixture
def driver(c_driver):
    return c_driver


def test_a_query_is_checked_before_sending(driver, scripted):
    driver.open(server := scripted())
    too_many = driver.send(files=3)
    assert too_many.code == "too_large" and "max_items" in too_many.message
    assert driver.send(stream="\udcff").code == "bad_request"  # the byte 0xff, which is not UTF-8
    driver.ask()
    assert len(server.embeds) == 1


@pytest.mark.parametrize(
    "answer",
    [final([bytes(8), bytes(8)]), final(grid_thw=[2, 1, 1], timestamps=[1]), final(shape=[-2, -1])],
    ids=["spare frame", "too few timestamps", "negative shape"],
)
def test_an_answer_that_could_mislead_a_c_program_is_malformed(driver, scripted, answer):
    driver.open(scripted(answer, final()))
    request = driver.finish(driver.send())
    assert request.code == "internal" and request.reply["malformed"]
    assert driver.finish(driver.send(), TICK).code == "ok"


def test_a_busy_server_is_not_flooded(driver, scripted):
    driver.open(server := scripted(failure("busy", retry_after_ms=30)), timeout=0.5)
    requests = [driver.send() for _ in range(50)]
    driver.wait(lambda: server.embeds)
    driver.run_until(lambda: all(request.code for request in requests))
    assert len(server.embeds) <= 3 * 50  # sending them all after each pause would make about 600


def test_a_loaded_replica_is_tried_again_once_its_backlog_should_be_gone(driver, scripted):
    idle, loaded = scripted(), scripted()
    driver.open(idle, loaded)
    loaded.facts["queued_patches"] = 20 * PATCHES
    assert driver.ask(42).count(loaded.endpoint) in (2, 3)


def test_an_impatient_client_leaves_a_draining_replica_but_reports_busy(driver, scripted):
    draining, other = scripted(failure("busy", draining=True)), scripted()
    driver.open(draining, other, impatient=True)
    draining.facts["draining"] = True
    driver.ask(20)
    assert len(draining.embeds) == 1
    other.script = [failure("busy", retry_after_ms=30)]
    request = driver.finish(driver.send())
    assert (request.code, request.reply["retry_after_ms"]) == ("busy", 30)


def test_even_an_impatient_client_waits_out_a_short_outage(driver, scripted):
    a, b = scripted(HOLD), scripted()
    driver.open(a, b, impatient=True, reconnect_timeout=60)
    begin_outage(driver, b)
    request = driver.send()
    driver.wait(lambda: a.embeds)
    begin_outage(driver, a)
    b.thaw()
    assert driver.finish(request, TICK).code == "ok" and request.reply["attempts"] == 2

    begin_outage(driver, b)
    request = driver.send()
    driver.advance(60.1)
    assert request.code == "deadline" and request.reply["lost"]
