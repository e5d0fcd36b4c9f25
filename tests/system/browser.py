"""The installed Chromium, headless."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.common import StaleElementReferenceException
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
    const find = () => [...document.querySelectorAll(selector)].find(shows);"""
# In one step, since the page may move or be redrawn between the driver's aim and its press. It waits for a frame,
# which is when a dialog that was just closed says so.
_CLICK = """const done = arguments[2];
    requestAnimationFrame(() => {
        const target = find();
        if (!target || target.disabled) return done(false);
        target.scrollIntoView({ block: "nearest", inline: "nearest" });
        const [{ x, y, width, height }] = target.getClientRects();
        const hit = document.elementFromPoint(x + width / 2, y + height / 2);
        if (!target.contains(hit)) {
            target.scrollIntoView({ block: "center" }); // a notice may lie over the window's edge
            return done(false);
        }
        target.focus({ preventScroll: true });
        hit.dispatchEvent(new PointerEvent("click", { bubbles: true, cancelable: true, detail: 1 }));
        done(true);
    })"""


class Browser(webdriver.Chrome):
    def until(self, condition):
        return WebDriverWait(self, 30, 0.05, [StaleElementReferenceException]).until(lambda _: condition())

    def find(self, selector, text=""):
        """Wait for an element that shows this text. Any run of white space counts as one space."""
        return self.until(lambda: self.execute_script(_FIND + "return find()", selector, text))

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def resize(self, width):
        """Set the page's width, which a window cannot take below 500."""
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.until(lambda: self.execute_script("return innerWidth") == width)

    def click(self, selector, text=""):
        """Wait until such an element is enabled and nothing covers it, and click it."""
        self.until(lambda: self.execute_async_script(_FIND + _CLICK, selector, text))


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
