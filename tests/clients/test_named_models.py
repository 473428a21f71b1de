"""Servers with several models. Neither client may mix two fingerprints under one model's name."""

from tests.clients.drivers import TICK, endpoints_of
from tests.clients.steps import begin_outage

BOTH = {"first": "A", "second": "S"}


def answerers(driver, times, **options):
    outcomes = [driver.finish(driver.send(**options)) for _ in range(times)]
    assert {outcome.code for outcome in outcomes} == {"ok"}, outcomes
    return {outcome.endpoint for outcome in outcomes}


def test_a_request_gets_the_clients_model_unless_it_names_one(driver, scripted):
    server = scripted(fingerprints=BOTH)
    driver.open(server, model="second")
    driver.ask()
    answerers(driver, 1, model="first")
    assert [request.header["model"] for request in server.embeds] == ["second", "first"]


def test_a_request_without_a_model_names_none(driver, scripted):
    driver.open(server := scripted(fingerprints=BOTH))
    driver.ask()
    assert all("model" not in message.header for message in server.received)


def test_replicas_need_agree_only_on_the_clients_model(driver, scripted):
    a, b = scripted(fingerprints=BOTH), scripted(fingerprint="B", fingerprints={"other": "B", "second": "S"})
    driver.open(a, b, model="second", fingerprint="S")
    assert answerers(driver, 4) == {a.endpoint, b.endpoint}


def test_replicas_that_differ_in_the_clients_model_are_refused(driver, scripted):
    a, b = scripted(fingerprints=BOTH), scripted(fingerprints=BOTH | {"second": "T"})
    assert driver.finish(driver.start_opening(endpoints_of(a, b), model="second")).code == "mismatch"


def test_a_named_model_stays_with_one_fingerprint(driver, scripted):
    a, b = scripted(fingerprints=BOTH), scripted(fingerprints=BOTH | {"second": "T"})
    without = scripted(fingerprints={"first": "A"})
    driver.open(without, a, b)
    (chosen,) = answerers(driver, 6, model="second")
    assert answerers(driver, 6, model="first") == {without.endpoint, a.endpoint, b.endpoint}

    (a if chosen == a.endpoint else b).stop()
    outcome = driver.finish(driver.send(model="second"))
    assert outcome.code == "mismatch" and "no ready server has second" in outcome.message


def test_each_model_has_streams_of_its_own(driver, scripted):
    driver.open(server := scripted(fingerprints=BOTH, model="first"))
    begin_outage(driver, server)
    sent = [driver.send(stream="camera", **named) for named in ({}, {"model": "second"}, {"model": "first"})]
    server.thaw()
    assert [driver.finish(request, TICK).code for request in sent] == ["cancelled", "ok", "ok"]


def test_an_unknown_model_gets_the_servers_list(driver, scripted):
    server = scripted(fingerprints=BOTH)
    opening = driver.finish(driver.start_opening(server.endpoint, model="third"))
    driver.open(server)
    for outcome in opening, driver.finish(driver.send(model="third")):
        assert outcome.code == "bad_request" and "use first or second" in outcome.message
