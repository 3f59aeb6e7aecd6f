import functools
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from elnas.errors import ElnasError
from elnas.scene.datasets import fetch_scene
from elnas.scene.labels.reading import read_labels
from elnas.scene.options import LabelOptions

pytest.importorskip("pooch")


@pytest.fixture
def server(reference, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = shutil.copytree(
        reference / "scenes/salinas_a", tmp_path / "served", copy_function=shutil.copyfile
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_a_scene_comes_with_its_class_names(server):
    _, labels, names = fetch_scene("salinas-a", Path("out"), server)
    assert (
        read_labels(labels, options=LabelOptions(class_names=names)).names[14]
        == "Lettuce_romaine_7wk"
    )


def test_a_wrong_hash_leaves_nothing(server):
    Path("served/SalinasA_gt.mat").write_bytes(b"something else")
    with pytest.raises(ElnasError, match="SHA256"):
        fetch_scene("salinas-a", Path("out"), server)
    assert not list(Path("out").iterdir())
