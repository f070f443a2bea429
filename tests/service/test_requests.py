"""What a user may say of the requests."""

import email

import pytest

from ort_harness.errors import BadWorkload
from ort_harness.service.messages import messages_of
from ort_harness.service.port import with_movable_port
from ort_harness.workload.loading import Overrides, load_plan
from ort_harness.workload.request_url import split_url


@pytest.fixture
def load(tmp_path):
    def plan(text, **options):
        (tmp_path / "w.toml").write_text(f'command = "python app.py"\n{text}')
        return load_plan(tmp_path / "w.toml", Overrides(**options), builtin_folder=tmp_path, scratch=tmp_path)

    (tmp_path / "cat.jpg").write_bytes(b"\xff\xd8\r\n")
    return plan


def test_the_command_line_wins_over_the_file(load, tmp_path):
    text = '[request]\nurl = "localhost:1"\nbody = "cat.jpg"\nclients = 2\nrate = 5\nheaders = {A = 1, B = "b"}'
    plan = load(text, request_clients=3, request_headers=["B: c"])
    assert (plan.requests.clients, plan.rate, plan.requests.headers) == (3, 5, {"A": "1", "B": "c"})
    assert plan.requests.bodies == [str(tmp_path / "cat.jpg")]
    assert load('request = "localhost:1"\nrate = 7').rate == 7


def test_a_file_is_uploaded_in_a_form(load):
    requests = load('request = {url = "localhost:1", body = "cat.jpg", form = "image"}').requests
    (message,) = messages_of(requests, split_url(requests.url))
    form = email.message_from_bytes(b"Content-Type: %b\r\n\r\n%b" % (message.headers["content-type"], message.body))
    (part,) = form.get_payload()
    assert part.get_param("name", header="content-disposition") == "image"
    assert (part.get_content_type(), part.get_payload(decode=True)) == ("image/jpeg", b"\xff\xd8\r\n")


@pytest.mark.parametrize(("name", "encoding"), [("a.json", "utf-8-sig"), ("a.json", "utf-16"), ("a.txt", "utf-8-sig")])
def test_a_body_that_windows_saved_is_sent_as_a_clean_one(load, tmp_path, name, encoding):
    text = '{"a": "é"}' if name == "a.json" else "é"
    (tmp_path / name).write_text(text, encoding)
    requests = load(f'request = {{url = "localhost:1", body = "{name}"}}').requests
    assert messages_of(requests, split_url(requests.url))[0].body == text.encode()


@pytest.mark.parametrize(
    ("words", "is_moved"),
    [
        ("--port 8000", True),
        ("-p 8000", True),
        ("-b 127.0.0.1:8000", True),
        ("PORT=8000", True),
        ("8000", True),
        ("--sample-rate 8000", False),
        ("--tokens=8000", False),
        ("RATE=8000", False),
    ],
)
def test_only_a_number_that_is_the_port_gives_way_to_a_free_one(load, words, is_moved):
    plan = load("", request="localhost:8000", command=["env", *words.split()])
    assert (with_movable_port(plan) is not plan) == is_moved


@pytest.mark.parametrize(
    ("url", "addresses", "port", "target"),
    [
        ("http://0.0.0.0:8000", ("127.0.0.1",), 8000, "/"),
        (" LOCALHOST/a%20b?to=file://x#top", ("127.0.0.1", "::1"), 80, "/a%20b?to=file://x"),
        ("http://[::1]:81/é", ("::1",), 81, "/%C3%A9"),
    ],
)
def test_a_url_as_people_write_it(url, addresses, port, target):
    assert split_url(url)[1:] == (addresses, port, target)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"request": "http://host.invalid/"}, "write localhost in place of host.invalid"),
        ({"request": "http://localhost.invalid/"}, "write localhost"),
        ({"request": "https://localhost/"}, "only plain HTTP"),
        ({"request": "http://me:pw@localhost/"}, "Authorization"),
        ({"request": "/predict"}, "no URL"),
        ({"request": "localhost:99999"}, "no URL"),
        ({"request_clients": 2}, "Give their URL with --request"),
        ({"request": "localhost", "request_clients": 0}, "clients"),
        ({"request": "localhost", "request_rate": float("nan")}, "rate"),
        ({"request": "localhost", "request_rate": 1e-300}, "rate"),
        ({"request": "localhost", "request_headers": ["A b"]}, "write each --request-header"),
        ({"request": "localhost", "request_headers": ["A: b\r\nC: d"]}, "on one line"),
        ({"request": "localhost", "request_headers": ["A: \udce9"]}, "UTF-8|unicode"),
        ({"request": "localhost", "request_body": "absent"}, "no file or folder"),
        ({"request": "localhost", "request_form": "file"}, "'form' names"),
        ({"request": "localhost", "figure": "(1)"}, "remove 'figure'"),
        ({"request": "localhost", "command": ["serve", "{port}"]}, "the URL has not"),
    ],
)
def test_a_mistake_is_named(load, options, error):
    with pytest.raises(BadWorkload, match=error):
        load("", **options)
