"""What a download sends, and what it makes of each answer."""

import base64
import gzip
import logging
import os
import threading
import zlib
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from recsys.errors import TransientError
from recsys.ingest.files import web
from recsys.ingest.files.downloads import download
from tests.ingest.files import refused

BODY = b"user,item\nu,a\nu,b\n"
SIGNED = "/a/./b/../{c}//%7e%2f+.csv?sig=a%2Fb%3d+c/d%7E&list=[1|2]&odd=%zz"


class Recorder(BaseHTTPRequestHandler):
    """`server.answers` has (status, headers, body) for a path or a method. None is silence."""

    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers["Authorization"]))
        answers = self.server.answers
        answer = answers.get(self.command, answers.get(self.path, (200, {"ETag": '"1"'}, BODY)))
        if answer is None:
            self.rfile.read()
            return
        status, headers, body = answer
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_CONNECT = do_GET

    def log_message(self, *details):
        pass


@pytest.fixture
def serve(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NETRC", os.devnull)

    def start(answers=None):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Recorder))
        server.answers, server.seen = answers or {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def get(tmp_path):
    return lambda url: download(url, tmp_path)[0].read_bytes()


def to(address):
    return 302, {"Location": address}, b""


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def test_an_address_and_its_redirect_are_sent_as_written(serve, get):
    store = serve()
    front = serve({SIGNED: to(store.url + SIGNED)})
    assert get(front.url + SIGNED) == BODY
    assert front.seen == store.seen == [("GET", SIGNED, None)]


def test_only_what_cannot_be_sent_is_quoted(serve, get):
    server = serve()
    get(f"{server.url}/été 1%2B.csv#part")
    assert server.seen[0][1] == "/%C3%A9t%C3%A9%201%2B.csv"


def test_a_login_stays_with_its_server_and_out_of_the_logs(serve, get, caplog):
    front, store = serve(), serve()
    front.answers = {
        "/a?token=secret": to("b?sig=%2f"),
        "/b?sig=%2f": to(f"{front.url}/c"),
        "/c": to(f"{store.url}/d?sig=secret"),
    }
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "httpx")
    assert get(front.url.replace("//", "//me:secret%40@") + "/a?token=secret") == BODY
    assert [login for *_, login in front.seen] == [basic("me:secret@")] * 3
    assert store.seen == [("GET", "/d?sig=secret", None)]
    logging.getLogger("httpx").info("another request")
    assert "secret" not in caplog.text and "another request" in caplog.text


def test_a_login_may_come_from_netrc(serve, get, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password saved")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = serve()
    get(f"{server.url}/a.csv")
    assert server.seen[0][2] == basic("me:saved")


def test_a_login_from_netrc_stays_with_its_host_and_yields_to_the_urls(
    serve, get, tmp_path, monkeypatch
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password saved")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    front, store = serve(), serve()
    front.answers = {
        "/a": to(f"{front.url}/b"),
        "/b": to(f"http://localhost:{store.server_port}/c"),
    }
    get(f"{front.url}/a")
    get(front.url.replace("//", "//me:given@") + "/a")
    assert [login for *_, login in front.seen] == [basic("me:saved")] * 2 + [basic("me:given")] * 2
    assert store.seen == [("GET", "/c", None)] * 2


def test_the_body_of_a_redirect_is_never_read(serve, get):
    server = serve({"/a.csv": (302, {"Location": "/b.csv", "Content-Length": 2**40}, b"")})
    assert get(f"{server.url}/a.csv") == BODY


def test_a_proxy_comes_from_the_environment(serve, get, monkeypatch):
    proxy, server = serve({"CONNECT": (502, {}, b"")}), serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("https_proxy", proxy.url)
    assert get(server.url + SIGNED) == BODY
    with pytest.raises(TransientError):
        get(server.url.replace("http", "https") + SIGNED)
    assert [path for _, path, _ in proxy.seen] == [server.url + SIGNED, server.url[7:]]
    assert server.seen == []


def test_the_etag_counts_where_head_is_refused(serve, get):
    server = serve({"HEAD": (403, {}, b"")})
    get(f"{server.url}/a.csv")
    server.answers["GET"] = 200, {"ETag": '"1"'}, b"never read"
    assert get(f"{server.url}/a.csv") == BODY
    for body in (b"no tag", b"still none"):
        server.answers["GET"] = 200, {}, body
        assert get(f"{server.url}/a.csv") == body


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(BODY[:14]) + gzip.compress(BODY[14:])),
        ("deflate", zlib.compress(BODY)),
    ],
    ids=["gzip in two members", "deflate"],
)
def test_a_compressed_answer_is_read_whole(serve, get, encoding, body):
    server = serve({"GET": (200, {"Content-Encoding": encoding}, body)})
    assert get(f"{server.url}/a.csv") == BODY


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "ReadTimeout"),
        ((429, {}, b""), "answers 429"),
        (to("/a.csv"), "TooManyRedirects"),
        ((200, {"Content-Length": 99}, BODY), "RemoteProtocolError"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(BODY)[:-12]), "EOFError"),
    ],
)
def test_a_passing_fault_may_be_retried_and_leaves_no_file(
    serve, get, tmp_path, monkeypatch, answer, cause
):
    monkeypatch.setattr(web, "TIMEOUT_SECONDS", 60 if answer else 0.2)
    with pytest.raises(TransientError, match=cause):
        get(serve({"GET": answer}).url + "/a.csv")
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("url", ["http://127.0.0.1:port/a.csv", "http:///a.csv"])
def test_a_malformed_address_is_bad_input(get, url):
    with refused("Check the address"):
        get(url)
