"""The installed Chromium, headless."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.common import (
    ElementNotInteractableException,
    NoSuchElementException,
    StaleElementReferenceException,
)
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.servers import Missing

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
)
# In the page, since asking the driver about each element takes many times as long.
_FIND = r"""const [selector, text] = arguments;
    const shows = (each) => each.checkVisibility() && each.innerText.replace(/\s+/g, " ").includes(text);
    return [...document.querySelectorAll(selector)].find(shows)"""
_PASSING = (NoSuchElementException, StaleElementReferenceException, ElementNotInteractableException)


class Browser(webdriver.Chrome):
    def until(self, condition):
        return WebDriverWait(self, 30, 0.05, _PASSING).until(lambda _: condition())

    def find(self, selector, text=""):
        """Wait for an element that shows this text. Any run of white space counts as one space."""
        return self.until(lambda: self.execute_script(_FIND, selector, text))

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def resize(self, width):
        """Set the page's width, which a window cannot take below 500."""
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def click(self, selector, text=""):
        self.until(lambda: self.find(selector, text).click() or True)


@contextlib.contextmanager
def chromium():
    """Start the browser. Both programs are named, so that Selenium fetches neither."""
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if program is None or driver is None:
        raise Missing("Chromium is not installed; on Debian, `apt-get install chromium chromium-driver`")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.accept_insecure_certs = True  # for a test's own TLS proxy
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in _FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with Browser(options, webdriver.ChromeService(driver)) as browser:
        yield browser
