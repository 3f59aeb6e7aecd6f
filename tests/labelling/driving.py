"""Starts `elnas label` as a user does, and drives it over HTTP or in a browser."""

import http.client
import io
import json
import secrets
import subprocess
from urllib.parse import urlencode, urlsplit

import numpy as np
from PIL import Image

from tests.browser import TIMEOUT, wait_for
from tests.helpers import ELNAS


class Server:
    """An `elnas label` process on a free port of the loopback interface."""

    def __init__(self, *arguments, port=0, browser=False, **popen):
        command = [*ELNAS, "label", *map(str, arguments), f"--port={port}"]
        command += [] if browser else ["--no-browser"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes, **popen)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.communicate()[1]
        self.port = urlsplit(self.url).port
        self.prefix = urlsplit(self.url).path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.stop()

    def stop(self):
        """Stop it as a service manager would, and return its stderr."""
        self.process.terminate()
        return self.process.communicate(timeout=TIMEOUT)[1]

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def raw(self, path, body=None, **headers):
        """Return the status, the headers and the content of the answer to a request."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        try:
            content = None if body is None else json.dumps(body)
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            return response.status, response.headers, response.read()
        finally:
            connection.close()

    def get(self, name, **query):
        """Return an answer's JSON, or its image as RGBA, or None if it has no content."""
        status, headers, content = self.raw(f"{self.prefix}{name}?{urlencode(query)}")
        assert status in (200, 204), content
        if headers["content-type"] == "image/png":
            return np.asarray(Image.open(io.BytesIO(content)).convert("RGBA"))
        return json.loads(content) if content else None

    def post(self, name, **body):
        return json.loads(self.raw(self.prefix + name, body)[2])


def paint_by_command(arguments, squares):
    """Run `elnas label` and paint squares, each as (class id, left, top, right, bottom)."""
    with Server(*arguments) as server:
        for number, (key, left, top, right, bottom) in enumerate(squares):
            while key > server.get("state")["classes"][-1]["id"]:
                server.post("edit", id=secrets.token_hex(), edit={"kind": "add-class"})
            points = [(left, top), (right, top), (right, bottom), (left, bottom)]
            edit = {"kind": "polygon", "scene": 0, "class_id": key, "points": points}
            assert server.post("edit", id=str(number), edit=edit)["change"]


class Page:
    """The labelling page, with the whole scene in view. Places are (row, column) pairs."""

    def __init__(self, browser, server, shape, size=(1100, 700)):
        browser.open(server.url, *size)
        self.browser = browser
        self.shape = shape

    def point(self, place):
        """Return the point of the window at a pixel's centre."""
        x, y, width, height = self.browser.box("#canvas")
        rows, cols = self.shape
        scale = min((width - 48) / cols, (height - 48) / rows)  # the margin is 24 on each side
        return (
            x + width / 2 + scale * (place[1] + 0.5 - cols / 2),
            y + height / 2 + scale * (place[0] + 0.5 - rows / 2),
        )

    def drag(self, *places):
        self.browser.drag(*map(self.point, places))
        self.browser.wait_until_idle()

    def press(self, *keys):
        self.browser.press(*keys)
        self.browser.wait_until_idle()

    def click(self, selector):
        self.browser.click(selector)
        self.browser.wait_until_idle()

    def name_class(self, name, key="F2"):
        """Rename the current class, or with the key `a` add one."""
        self.press(key)
        self.browser.type(name)
        self.press("Enter")

    def text(self, selector):
        return self.browser.of(selector, "innerText")

    def wait_for_text(self, selector, text):
        wait_for(lambda: text in self.text(selector))

    def colors(self, *places):
        """Return the colours on screen at these pixels, with the pointer out of the way."""
        self.browser.hover((0, 0))
        self.browser.wait_until_idle()
        screen = Image.open(io.BytesIO(self.browser.screenshot())).convert("RGB")
        return [screen.getpixel(tuple(map(int, self.point(place)))) for place in places]
