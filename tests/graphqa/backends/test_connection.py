"""Where a request, and so a key, goes. Every server and proxy here is a mock on loopback."""

import pytest

from tests.graphqa.backends.test_server import _no_waiting, ask  # noqa: F401
from tests.language_models import completion, fake_server
from wmprobe.errors import UserError
from wmprobe.graphqa.backends import Model, connection
from wmprobe.graphqa.backends.base import with_own_keys

KEY = "sk-test-0123456789"


@pytest.fixture
def proxy(monkeypatch):
    with fake_server(lambda body: completion("from the proxy")) as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "" if name == "no_proxy" else proxy.url[:-3])
        yield proxy


@pytest.mark.parametrize("key", ["", KEY])
@pytest.mark.parametrize("host", ["127.0.0.1", "127.1"])
def test_loopback_never_goes_through_a_proxy(proxy, monkeypatch, host, key):
    monkeypatch.setenv("WMPROBE_API_KEY", key)
    with fake_server(lambda body: completion("direct")) as server:
        server.url = server.url.replace("127.0.0.1", host)
        assert ask(server)[0].text == "direct"
    assert (server.keys, proxy.keys) == ([f"Bearer {key}" if key else None], [])


@pytest.mark.parametrize(("key", "text"), [("", "from the proxy"), (KEY, "direct")])
def test_another_host_is_reached_through_the_proxy_unless_that_would_show_it_the_key(
    proxy, monkeypatch, key, text
):
    monkeypatch.setenv("WMPROBE_API_KEY", key)
    monkeypatch.setattr(connection, "is_this_machine", lambda host: False)
    with fake_server(lambda body: completion("direct")) as server:
        assert ask(server)[0].text == text
    assert not any(proxy.keys)


def test_every_spelling_of_this_machine_is_known():
    own = ["localhost", "localhost.", "gpu.localhost", "127.8.0.1", "::1", "::ffff:127.0.0.1"]
    assert all(map(connection.is_this_machine, [*own, "0.0.0.0", "::"]))
    others = ["localhost.example", "127.0.0.1.example", "192.0.2.1", "2001:db8::1", "bücher.test"]
    assert not any(map(connection.is_this_machine, others))


def test_a_redirect_does_not_carry_the_key_on(monkeypatch):
    monkeypatch.setenv("WMPROBE_API_KEY", KEY)
    with fake_server(lambda body: completion("ok")) as other:
        moved = 307, "", {"Location": f"{other.url}/chat/completions"}
        with fake_server(lambda body: moved) as server, pytest.raises(UserError, match="address"):
            ask(server)
    assert other.keys == []


@pytest.mark.parametrize(
    ("servers", "keyed"),
    [
        (["https://a.test", "https://A.test/other", "https://b.test"], [True, True, False]),
        (["https://a.test", "http://a.test", "https://a.test:8443"], [True, False, False]),
        ([None, "https://a.test", "https://a.test"], [True, True]),
        ([None, "https://a.test", "https://b.test"], [False, False]),
    ],
)
def test_the_default_key_belongs_to_one_server(servers, keyed):
    models = with_own_keys(*(Model(name=str(i), server=s) for i, s in enumerate(servers)))
    assert [model.key_env is not None for model in models if model.server] == keyed
