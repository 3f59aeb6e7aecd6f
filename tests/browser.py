"""Drives headless Chromium as a user would, over its DevTools pipe."""

import base64
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)
TIMEOUT = 60  # seconds
MODIFIERS = {"Ctrl": 2, "Shift": 8}
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Browser:
    """A browser with a current tab. `errors` has script exceptions, and `requests` the URLs."""

    def __init__(self, folder):
        self.downloads = Path(folder, "downloads").absolute()
        self.errors = []
        self.requests = []
        self._received = b""
        self._count = 0
        self._session = None
        command = [CHROMIUM, *FLAGS.split(), f"--user-data-dir={Path(folder, 'profile')}"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", *command],
            stdin=subprocess.PIPE,  # Chromium reads from descriptor 3 and writes to 4
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.send("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))
        self.tab = None
        self.new_tab()

    def new_tab(self):
        """Open a window, in which the next commands run. `switch_to(tab)` comes back to one."""
        self._session = None
        target = self.send("Target.createTarget", url="about:blank", newWindow=True)
        session = self.send("Target.attachToTarget", **target, flatten=True)["sessionId"]
        self.switch_to((target["targetId"], session))
        for domain in ("Runtime", "Network", "Page"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def switch_to(self, tab):
        self.tab = tab
        self._session = tab[1]

    def close_tab(self):
        """Close the current tab at once, as a crash would: no dialog can stop it."""
        self._session = None
        self.send("Target.closeTarget", targetId=self.tab[0])

    def close(self):
        self._session = None
        self.send("Browser.close")
        self._process.communicate(timeout=TIMEOUT)

    def send(self, method, **parameters):
        """Send a command of the DevTools protocol, and return its result."""
        self._count += 1
        command = {"id": self._count, "method": method, "params": parameters}
        if self._session:
            command["sessionId"] = self._session
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != self._count:
            if message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message["params"]["exceptionDetails"])
            if message.get("method") == "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
        assert "error" not in message, message
        return message["result"]

    def open(self, path, width=1280, height=900):
        """Load a file or a URL in a window of this size, and wait until nothing on it is busy."""
        self.errors.clear()
        self.requests.clear()
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.value("window.isOld = true")
        url = path if str(path).startswith("http:") else Path(path).absolute().as_uri()
        self.send("Page.navigate", url=url)
        self.wait_until_idle()

    def reload(self):
        self.value("window.isOld = true")
        self.send("Page.reload")
        self.wait_until_idle()

    def wait_until_idle(self):
        is_ready = (
            "!window.isOld && document.readyState === 'complete' "
            "&& !document.querySelector('[aria-busy]')"
        )
        wait_for(lambda: self.value(is_ready) or self.errors)
        assert not self.errors
        self.value(NEXT_FRAME)

    def value(self, expression):
        found = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def of(self, selector, expression):
        """Return a property of the first element that matches, such as `innerText`."""
        return self.value(f"document.querySelector({json.dumps(selector)}).{expression}")

    def box(self, selector):
        """Scroll an element into view, and return its x, y, width and height in the window."""
        self.of(selector, "scrollIntoView({block: 'nearest', inline: 'nearest'})")
        box = self.of(selector, "getBoundingClientRect().toJSON()")
        return box["x"], box["y"], box["width"], box["height"]

    def click(self, selector):
        x, y, width, height = self.box(selector)
        self.drag((x + width / 2, y + height / 2))

    def hover(self, point):
        self._mouse("mouseMoved", point)

    def drag(self, start, *path):
        """Press the button at the first point, and let it go at the last."""
        self.hover(start)
        self._mouse("mousePressed", start, button="left", clickCount=1)
        for point in path:
            self._mouse("mouseMoved", point, button="left")
        self._mouse("mouseReleased", (start, *path)[-1], button="left", clickCount=1)

    def wheel(self, point, down):
        self._mouse("mouseWheel", point, deltaX=0, deltaY=down)

    def touch(self, *steps):
        """Put fingers on the points of the first step, move them through the rest and lift them."""
        kinds = ["touchStart", *["touchMove"] * (len(steps) - 1), "touchEnd"]
        for kind, points in zip(kinds, [*steps, []], strict=True):
            fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
            self.send("Input.dispatchTouchEvent", type=kind, touchPoints=fingers)
            self.value(NEXT_FRAME)

    def press(self, *keys):
        """Press and release each key, such as `b`, `Enter` or `Ctrl+z`."""
        for combination in keys:
            *held, key = re.split(r"(?<=\w)\+", combination)
            modifiers = sum(MODIFIERS[name] for name in held)
            for kind in ("keyDown", "keyUp"):
                self.send("Input.dispatchKeyEvent", type=kind, key=key, modifiers=modifiers)
            self.value(NEXT_FRAME)

    def type(self, text):
        self.send("Input.insertText", text=text)

    def download(self, selector, name):
        """Click an element, and return the content of the file that this saves."""
        path = self.downloads / name
        path.unlink(missing_ok=True)
        self.click(selector)
        wait_for(lambda: path.is_file() and path.stat().st_size)
        return path.read_bytes()

    def screenshot(self, **options):
        """Return the window as a PNG."""
        return base64.b64decode(self.send("Page.captureScreenshot", **options)["data"])

    def _mouse(self, kind, point, **details):
        self.send("Input.dispatchMouseEvent", type=kind, x=point[0], y=point[1], **details)
        self.value(NEXT_FRAME)

    def _receive(self):
        while b"\0" not in self._received:
            chunk = self._process.stdout.read1(1 << 20)
            assert chunk, "Chromium has ended."
            self._received += chunk
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """A running Chromium. The tests that need it are skipped where it is not installed."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    running = Browser(tmp_path_factory.mktemp("chromium"))
    yield running
    running.close()


def wait_for(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "Timed out waiting for the page."
        time.sleep(0.02 if seconds <= TIMEOUT else 0.3)
