"""Logins, roles and HTTPS."""

import re
import ssl

import httpx
import pytest

from fracas.access import passes
from fracas.access.guessing import Guesses
from fracas.access.roles import Role
from fracas.errors import ConfigError
from rigs.desk import box
from rigs.product import ROOT, client, fracas, logged_in, wait_for

OPEN = {("post", "/api/login"), ("get", "/healthz"), ("get", "/livez"), ("get", "/readyz")}


def routes(site):
    paths = site.admin.get("/api/openapi.json").json()["paths"]
    return {(method, path) for path, methods in paths.items() for method in methods}


def test_every_route_is_documented_and_needs_its_role(tmp_path):
    rows = re.findall(
        r"^\| `(\w+) (\S+?)` \| (\w+)",
        (ROOT / "docs/api.md").read_text().partition("## The fleet")[0],
        re.M,
    )
    documented = {(method.lower(), path): role for method, path, role in rows}
    with box(tmp_path) as site:
        assert routes(site) == documented.keys()
        assert {route for route, role in documented.items() if role == "none"} == OPEN
        incident = site.fight()
        for role, visitor in [
            (None, client(site.url)),
            *((r, site.session(r)) for r in ("viewer", "guard")),
        ]:
            for method, path in documented.keys() - OPEN:
                allowed = role and Role(role).covers(Role(documented[method, path]))
                with visitor.stream(
                    method, path.format(record_id=incident, part="cameras")
                ) as answer:
                    assert (answer.status_code in (401, 403)) != bool(allowed), (role, path)


def test_the_first_password_resets_and_sessions(tmp_path, monkeypatch):
    data = ("--data", tmp_path / "data")
    with box(tmp_path) as site:
        first = tmp_path / "data/first-password.txt"
        assert first.stat().st_mode & 0o077 == 0
        admin = logged_in(site.url, " Admin", first.read_text().strip())
        password = fracas("user", "add", "wall", "--role", "viewer", *data).stdout.split()[-1]
        wait_for(lambda: site.gate.accounts.named("wall"))
        wall, leaver = (logged_in(site.url, "wall", password) for _ in range(2))
        copied = dict(leaver.cookies)
        leaver.post("/api/logout")
        assert httpx.get(f"{site.url}/api/me", cookies=copied, trust_env=False).status_code == 401
    with box(tmp_path, listen=site.url.removeprefix("http://")) as site:
        assert admin.get("/api/me").json()["role"] == "admin"
        with monkeypatch.context() as patch:
            patch.setattr(passes, "SESSION_SECONDS", -1)
            assert [s.get("/api/me").status_code for s in (admin, wall)] == [401, 200]
        password = fracas("user", "reset", "admin", *data).stdout.split()[-1]
        wait_for(lambda: admin.get("/api/me").status_code == 401)
        admin = logged_in(site.url, "admin", password)
        assert (
            admin.post("/api/password", json={"old": password, "new": "short"}).status_code == 422
        )
        admin.post("/api/password", json={"old": password, "new": "a longer one"})
        assert admin.get("/api/journal").json()[0]["action"] == "changed password"
        assert not first.exists()


def test_guessing_is_slowed_and_no_password_is_repeated(tmp_path):
    with box(tmp_path) as site:
        tries = [{"name": "m4rker", "password": "m4rker"}] * 6 + [{"password": "m4rker"}]
        answers = [client(site.url).post("/api/login", json=one) for one in tries]
        assert [answer.status_code for answer in answers] == [401] * 5 + [429, 422]
        assert "m4rker" not in "".join(a.text for a in [*answers, site.admin.get("/api/journal")])
        assert client(site.url).post("/api/login", content=bytes(70_000)).status_code == 413


def test_a_guesser_gets_few_tries_and_locks_nobody_else_out():
    guesses = Guesses()
    tries = sum(not guesses.attempt("far", f"name {now}", now) for now in range(86400))
    assert 20 < tries < 130
    assert guesses.attempt("near", "name 0", 86400) == 0


def test_another_site_cannot_act_with_a_guards_cookie(tmp_path):
    with box(tmp_path) as site:
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
            assert (
                site.admin.post("/api/mute", json={"minutes": 5}, headers=headers).status_code
                == 403
            )


def test_https_uses_one_certificate_across_restarts(tmp_path):
    for _ in range(2):
        with box(tmp_path, web={"https": True}) as site:
            if not (tmp_path / "trusted.pem").exists():
                (tmp_path / "trusted.pem").write_bytes(
                    (tmp_path / "data/certificate.pem").read_bytes()
                )
            trust = ssl.create_default_context(cafile=tmp_path / "trusted.pem")
            login = {
                "name": "admin",
                "password": site.gate.accounts.first_password_file.read_text().strip(),
            }
            answer = httpx.post(f"{site.url}/api/login", json=login, verify=trust, trust_env=False)
            assert {"Secure", "HttpOnly"} <= set(answer.headers["set-cookie"].split("; "))
    web = {"certificate": "trusted.pem", "key": "trusted.pem"}
    with pytest.raises(ConfigError, match="Cannot use the certificate"), box(tmp_path, web=web):
        pass


def test_beyond_loopback_it_is_https_and_never_without_a_login(tmp_path, monkeypatch):
    monkeypatch.setattr("ipaddress.IPv4Address.is_loopback", False)
    with box(tmp_path) as site:
        assert site.url.startswith("https://")
        assert client(site.url).get("/healthz").json() == {"status": "ok"}
    with pytest.raises(ConfigError, match="loopback only"), box(tmp_path, web={"login": False}):
        pass
