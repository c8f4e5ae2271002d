"""Drives a report's page in headless Chromium, with the mouse and the keyboard."""

import shutil

import pytest

pytest.importorskip("selenium")

from selenium import webdriver  # noqa: E402
from selenium.webdriver import ActionChains, Keys  # noqa: E402, F401
from selenium.webdriver.common.by import By  # noqa: E402


class Browser:
    """Use it in a `with` statement. No host can be reached from it."""

    def __init__(self, width=1500, height=900):
        programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
        if not all(programs):
            pytest.skip("chromium and chromedriver are not installed")
        options = webdriver.ChromeOptions()
        options.binary_location = programs[0]
        # Its own sandbox does not start for root, or in a container.
        for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "disable-background-networking"):
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(programs[1]))
        self.resize(width, height)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.driver.quit()

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, path, fragment=""):
        self.driver.get("about:blank")
        self.driver.get(path.as_uri() + fragment)
        self.settle()

    def settle(self):
        """Waits until what follows from a scroll or a change of size has been drawn."""
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector)

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def find(self, selector, containing=""):
        found = [containing in text for text in self.texts(selector)]
        assert any(found), f"no {selector} has {containing!r}"
        return self.driver.find_elements(By.CSS_SELECTOR, selector)[found.index(True)]

    def style(self, element, name):
        return self.evaluate("getComputedStyle(arguments[0])[arguments[1]]", element, name)

    def click(self, selector, containing=""):
        self.find(selector, containing).click()
        self.settle()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def complaints(self):
        """What has reached the console since the last call: exceptions, and loads that failed or were refused."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
