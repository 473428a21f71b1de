"""The API's page, in Chromium."""

import base64
import itertools

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from tests.support.api import ANY_PORT, uri
from tests.support.needs import need_tool
from tests.support.program import DINO, PICTURES, TEXT_SIGLIP
from tests.support.server import WIDE
from tests.support.waiting import wait_until

FILES = [PICTURES / name for name in ("wide.jpg", "odd.png", "grey.png")]
PHRASES = ["a photo of a cat", "a rocket"]
MARKUP = "<img src=x onerror=document.title=1><b>&amp;"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = need_tool("chromium")
    # Its sandbox does not start for root or in a container. No name resolves, so it reaches only the server.
    for flag in "headless", "no-sandbox", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1":
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(need_tool("chromedriver"))) as driver:
        yield driver


class Page:
    def __init__(self, browser, server):
        self.browser = browser
        browser.get(server.logged(r"API on (\S+)"))

    def __getitem__(self, name):
        return self.browser.find_element(By.ID, name)

    def wait_for(self, name):
        wait_until(self[name].is_displayed)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
        return self.browser.execute_script(script, selector)

    def fill(self, files, phrases):
        self.wait_for("drop")
        self["files"].send_keys("\n".join(map(str, files)))
        if phrases:
            self["phrases"].send_keys("\n".join(phrases))
        main = self.browser.find_element(By.TAG_NAME, "main")
        wait_until(
            lambda: (
                self.texts("#scores thead button") == phrases and main.get_attribute("aria-busy") == "false"
            )
        )

    def scores(self):
        """By the picture's name, in the order shown."""
        values = np.array([float(text.rstrip("%")) for text in self.texts("#scores td:not(.bad)")])
        names = self.texts("#scores tr:not(:has(.bad)) .cut")
        return dict(zip(names, values.reshape(len(names), -1), strict=True))


@pytest.fixture
def open_page(browser):
    yield lambda server: Page(browser, server)
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []
    browser.get("about:blank")


def test_scores_pairs_and_timings(serve, open_page):
    server = serve(TEXT_SIGLIP, api=ANY_PORT)
    page, api = open_page(server), server.api()
    page.fill(FILES, PHRASES)
    pictures = api.embed(input=[uri(file.read_bytes()) for file in FILES]).vectors
    cosines = pictures @ api.embed(input=PHRASES).vectors.T
    (model,) = api.get("/v1/models").json["data"]
    odds = np.exp(np.float64(cosines) * model["logit_scale"] + model["logit_bias"])

    for measure, wanted, step in [
        ("share", 100 * odds / odds.sum(axis=1, keepdims=True), 0.1),
        ("match", 100 * odds / (1 + odds), 0.1),
        ("cosine", cosines, 0.001),
    ]:
        Select(page["measure"]).select_by_value(measure)
        assert np.allclose([page.scores()[file.name] for file in FILES], wanted, atol=0.6 * step)
    for column in 1, 0:
        page.browser.find_elements(By.CSS_SELECTOR, "#scores thead button")[column].click()
        assert list(page.scores()) == [FILES[i].name for i in np.argsort(-cosines[:, column])]

    alike = sorted((a @ b for a, b in itertools.combinations(pictures, 2)), reverse=True)
    assert np.allclose([float(text) for text in page.texts("#pairs figcaption")], alike, atol=0.0006)
    assert all(float(text) > 0 for text in page.texts("#timings tr:last-child td")[1:])

    page.browser.find_element(By.CSS_SELECTOR, "[aria-label='Remove odd.png']").click()
    assert sorted(page.texts("#pairs .cut")) == sorted(page.scores()) == ["grey.png", "wide.jpg"]


def test_text_stays_text_and_a_bad_file_spoils_nothing(serve, open_page, tmp_path):
    (tmp_path / f"{MARKUP}.jpg").write_bytes(WIDE)
    (tmp_path / "broken.jpg").write_text(MARKUP)
    (tmp_path / MARKUP).symlink_to(TEXT_SIGLIP)
    page = open_page(serve(tmp_path / MARKUP, api=ANY_PORT))
    page.fill([tmp_path / f"{MARKUP}.jpg", tmp_path / "broken.jpg", FILES[1]], [MARKUP, MARKUP * 9])
    assert sorted(page.scores()) == [f"{MARKUP}.jpg", "odd.png"] and MARKUP in page["about"].text
    assert len(page.texts("#scores .bad")) == 1 and "cut at 64 tokens" in page["phrases-note"].text
    assert page.texts("b, img[src=x]") == [] and page.browser.title == "fovea"


def test_a_dropped_picture(serve, open_page):
    page = open_page(serve(TEXT_SIGLIP, api=ANY_PORT))
    page.fill(FILES[1:2], PHRASES)
    drop = """const dataTransfer = new DataTransfer();
        const bytes = Uint8Array.from(atob(arguments[0]), c => c.charCodeAt());
        dataTransfer.items.add(new File([bytes], "dropped"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}))"""
    page.browser.execute_script(drop, base64.b64encode(WIDE).decode())
    wait_until(lambda: page.texts("#pairs .cut") == ["odd.png", "dropped"])


def test_a_key_and_a_second_model_without_text(serve, open_page, tmp_path):
    (tmp_path / "keys").write_text("sesame")
    server = serve(TEXT_SIGLIP, api=ANY_PORT, api_key_file=tmp_path / "keys", models=f"{TEXT_SIGLIP},{DINO}")
    page = open_page(server)
    page.wait_for("key")
    page["key"].send_keys("sesam\n")
    wait_until(lambda: "the key is wrong" in page["trouble"].text)
    page["key"].send_keys("e\n")
    page.fill(FILES[:2], PHRASES)
    assert len(page.scores()) == 2 and not page["key"].is_displayed()

    Select(page["model"]).select_by_index(1)
    a, b = (
        server.api("sesame")
        .embed(model=str(DINO), input=[uri(file.read_bytes()) for file in FILES[:2]])
        .vectors
    )
    wait_until(lambda: page.texts("#pairs figcaption") == [f"{a @ b:.3f}"])
    assert not page["phrases"].is_enabled() and "no text tower" in page["phrases-note"].text
