"""The manual's recipe for a proxy with TLS, with a real nginx on loopback."""

import re
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager

import pytest
import requests
from helpers import ROOT, events_frame, free_port, online_model, running, wait_for
from learner_cases import config
from services import client_of, new_folder

from brstudy import from_frame
from brstudy.server.service import Service

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed; .ci/run installs it")
(RECIPE,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.S)
BARE = re.sub(r" *proxy_(set_header|http_version) .*\n", "", RECIPE)
BODY = {"rows": [{"temp": 20, "load": 0.5, "site": "north"}], "ids": [1]}
TOKEN = "hush-4711"


@contextmanager
def proxied(here, recipe, token):
    """Give a function that sends a request through nginx, as its own `/docs` page would."""
    certificate = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    files = "-keyout model.key -out model.crt -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", "req", *certificate.split(), *files.split()], capture_output=True, check=True
    )
    model = online_model(config("linear"), from_frame(events_frame(), "state"))
    url = f"https://127.0.0.1:{(port := free_port())}"
    with closing(Service(new_folder(here, model))) as service, client_of(service, token) as client:
        own = recipe.replace("listen 443", f"listen 127.0.0.1:{port}")
        own = re.sub(r"/etc/ssl/\w+", str(here), own.replace(":8000", f":{client.port}"))
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {here}/{kind};" for kind in kinds)
        settings = f"daemon off; master_process off; pid {here}/pid; events {{}}"
        (here / "nginx.conf").write_text(f"{settings} http {{ access_log off; {scratch} {own} }}")

        def send(path, body=None, **headers):
            method, headers = "POST" if body else "GET", headers | {"Origin": url}
            return requests.request(
                method, f"{url}/{path}", json=body, headers=headers, verify="model.crt"
            )

        with running([NGINX, "-e", here / "errors", "-c", here / "nginx.conf"]):
            wait_for(lambda: listens(port), 20)
            yield send


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("recipe", [RECIPE, BARE], ids=["manual", "bare"])
def test_a_server_without_a_token_refuses_what_comes_through_a_proxy(here, recipe):
    with proxied(here, recipe, None) as send:
        answers = [send("ask", BODY), send("tell", {"ids": [1], "labels": ["ok"]}), send("status")]
        assert send("health").ok
    assert all(each.status_code == 403 and "BRSTUDY_TOKEN" in each.text for each in answers)


@pytest.mark.parametrize("recipe", [RECIPE, BARE], ids=["manual", "bare"])
def test_the_token_and_nothing_else_lets_a_request_through(here, recipe):
    with proxied(here, recipe, TOKEN) as send:
        assert [send(*each).status_code for each in [("ask", BODY), ("metrics",)]] == [401, 401]
        assert send("docs").ok and send("health").ok
        assert send("ask", BODY, Authorization=f"Bearer {TOKEN}").ok


def test_the_manuals_recipe_takes_a_large_batch(here):
    body = {"rows": [BODY["rows"][0] | {"note": "x" * 2_000_000}], "ids": [1]}
    with proxied(here, RECIPE, TOKEN) as send:
        assert send("ask", body, Authorization=f"Bearer {TOKEN}").ok
