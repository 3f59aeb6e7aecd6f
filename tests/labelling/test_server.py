"""Who gets in, and what they can reach."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.browser import wait_for
from tests.helpers import ids_of, refused, write_envi
from tests.labelling.driving import Server
from tests.labelling.scenes import stripes, write_scene

STROKE = {"kind": "brush", "scene": 0, "class_id": 1, "points": [(9, 9)], "size": 3}
VIEW = {"scene": 0, "top": 0, "left": 0, "rows": 40, "cols": 60, "step": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def server(folder):
    wavelengths = ",".join(map(str, range(420, 900, 30)))
    write_envi(folder / "scene.img", stripes()[0], extra=f"wavelength = {{{wavelengths}}}")
    with Server("scene.hdr", "-o", "labels.tif", cwd=folder) as running:
        yield running


def test_it_listens_on_loopback_only(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {item.laddr.ip for item in sockets} == {"127.0.0.1"}


@pytest.mark.parametrize("name", ["", "state", "static/app.js", "run/report.html", "edit"])
def test_every_request_needs_the_token_and_the_pages_own_host_and_origin(server, name):
    body = {"id": "refused", "edit": STROKE} if name == "edit" else None
    before = server.get("state")["revision"]
    for prefix in ("/", "//", server.prefix[:-2] + "/", server.prefix[:-1] + "x/", "/%C3%A9/"):
        assert server.raw(prefix + name, body)[0] == 403
    for headers in (
        {"Host": "example.com"},
        {"Host": f"localhost.example.com:{server.port}"},
        {"Origin": "http://example.com"},
        {"Origin": f"http://127.0.0.1:{server.port + 1}"},
        {"Origin": "null"},
    ):
        assert server.raw(server.prefix + name, body, **headers)[0] == 403
    assert server.get("state")["revision"] == before


def test_an_ssh_tunnel_on_another_port_gets_in(server):
    status, headers, _ = server.raw(server.prefix, Host="localhost:9", Origin="http://localhost:9")
    assert status == 200
    assert "default-src 'self'" in headers["content-security-policy"]
    assert server.raw(server.prefix[:-1])[1]["location"] == server.prefix


@pytest.mark.parametrize(
    "name",
    [
        "scene.hdr",
        "static/__init__.py",
        "static/..%2Fserver.py",
        "run/../scene.hdr",
        "run/model.pt",
    ],
)
def test_no_other_file_is_served(server, name):
    assert server.raw(server.prefix + name)[0] == 404


@pytest.mark.parametrize(
    "fields",
    [
        {"scene": 1},
        {"scene": -1},
        {"class_id": 9},
        {"points": []},
        {"points": [(float("nan"), 1)]},
        {"size": 0},
        {"kind": "open"},
        {"path": "other.tif"},
    ],
)
def test_a_bad_edit_gets_a_message_and_changes_nothing(server, fields):
    before = server.get("state")["revision"]
    assert server.post("edit", id="bad", edit=STROKE | fields)["error"]
    assert server.get("state")["revision"] == before


def test_a_repeated_edit_counts_once(server):
    answers = [server.post("edit", id="once", edit={"kind": "add-class"}) for _ in range(2)]
    assert answers[0]["state"]["classes"] == answers[1]["state"]["classes"]
    assert [answer["change"] for answer in answers] == ["new class", None]


def test_images_show_the_bands_that_they_name(server):
    cube, truth = stripes()
    scene = server.get("scene", scene=0)
    assert [scene["bands"][band] for band in scene["composites"]["Colour"]] == [
        f"{nm} nm" for nm in (630, 540, 450)
    ]
    image = server.get("tile", **VIEW, bands="7 4 1", gamma=1)
    for channel, band in enumerate([7, 4, 1]):
        assert np.corrcoef(image[truth > 0, channel], cube[truth > 0, band])[0, 1] > 0.99
    components = server.get("tile", **VIEW, bands="", gamma=1)
    assert np.array_equal(components[:, :, 3] > 0, truth > 0)


def test_a_second_server_is_refused_the_same_output_or_port(server, folder):
    scene = folder / "scene.hdr"
    assert "Another elnas command" in refused(f"label {scene} -o {folder / 'labels.tif'}")
    assert "Choose another with --port" in refused(f"label {scene} -o new.tif --port {server.port}")


def test_the_browser_is_started_with_an_address_that_works_once():
    write_scene()
    script = Path("browser.sh")
    script.write_text('#!/bin/sh\necho "$1" > opened.part && mv opened.part opened\n')
    script.chmod(0o755)
    environment = os.environ | {"BROWSER": str(script.absolute())}
    with Server("scene.tif", "-o", "labels.tif", browser=True, env=environment) as server:
        wait_for(Path("opened").exists)
        ticket = "/" + Path("opened").read_text().split("/")[-1].strip()
        assert ticket not in server.url
        assert server.raw(ticket)[1]["location"] == server.prefix
        assert server.raw(ticket)[0] == 403
        server.post("edit", id="first", edit=STROKE)
        assert "9 labelled pixels" in server.stop()
        assert server.process.returncode == 0
    assert (ids_of("labels.tif") == 1).sum() == 9


def test_the_first_picture_waits_for_no_heavy_import():
    code = "import sys, elnas.labelling.server; print({'torch', 'sklearn'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
