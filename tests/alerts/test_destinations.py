"""What each kind of destination receives, and what its answers can and cannot block."""

import pytest
from playwright.sync_api import expect

from broker import MOSQUITTO, free_port
from fracas.desk.dispatch import NO_LINK_WARNING
from fracas.notifications import queue
from fracas.notify.mqtt import slug
from rigs.desk import CAMERAS, NASTY, box
from rigs.product import client, wait_for
from rigs.receivers import apprise_receiver, program, subscriber, webhook

WEB = {"url": "http://box.test"}


@pytest.mark.parametrize(("status", "retry_after"), [(429, "86400"), (410, None)])
def test_a_new_alert_is_sent_at_once_whatever_the_last_answer_was(status, retry_after, tmp_path):
    with webhook() as hook, box(tmp_path, destinations=[hook.settings]) as site:
        hook.status, hook.retry_after = status, retry_after
        first = site.fight()
        wait_for(lambda: "not reaching hook" in site.admin.get("/healthz").text)
        hook.status = 204
        second = site.fight(NASTY)
        wait_for(lambda: {event["data"]["id"] for event in hook.taken} == {first, second}, 10)


@pytest.mark.slow
def test_a_dead_letter_is_shown_and_an_admin_retries_it(new_page, tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "FIRST_RETRY_SECONDS", 0.01)
    with (
        webhook() as hook,
        box(tmp_path, destinations=[hook.settings], web={"login": False}) as site,
    ):
        hook.status_by_type = {"incident.started": 500}
        incident = site.fight()
        site.admin.post(f"/api/incidents/{incident}/acknowledge")
        wait_for(lambda: site.admin.get("/api/dead-letters").json())
        assert site.admin.get("/healthz").status_code == 200
        assert 'dead_letters{sink="hook"} 1.0' in site.admin.get("/metrics").text
        page = new_page(f"{site.url}/#system")
        expect(page.locator("#dead-letters")).to_contain_text("door: it answered 500")
        hook.status_by_type = {}
        page.get_by_role("button", name="Retry them").click()
        expect(page.locator("#undelivered")).to_be_hidden()
    assert hook.types() == ["incident.acknowledged", "incident.started"]


def test_only_people_get_a_token_and_only_for_what_their_settings_allow(tmp_path):
    def open_link(link):
        session = client(f"{site.url}/api/incidents/")
        session.headers["Authorization"] = f"Bearer {link.rpartition('/')[2]}"
        paths = [incident, f"{incident}/snapshot.jpg", f"{incident}/clip.mp4"]
        answers = [*map(session.get, paths), session.post(f"{incident}/acknowledge")]
        assert "m4rker" not in answers[0].text + answers[-1].text
        return [answer.status_code for answer in answers]

    with (
        webhook() as hook,
        apprise_receiver("words") as words,
        apprise_receiver("pictures", snapshot=True) as pictures,
        box(tmp_path, destinations=[d.settings for d in (hook, words, pictures)], web=WEB) as site,
    ):
        incident = site.fight(ends=True)
        wait_for(lambda: site.desk.ledger.get(incident).clip == "ready")
        site.admin.post(f"/api/incidents/{incident}/verdict", json={"note": "m4rker"})
        wait_for(lambda: hook.taken and words.taken and pictures.taken)
        assert hook.taken[0]["link"] == f"http://box.test/#incident/{incident}"
        assert open_link(words.taken[0]["message"]) == [200, 403, 403, 200]
        assert open_link(pictures.taken[0]["message"]) == [200] * 4
        # Release 0.3.0 sent such a token to every destination.
        assert open_link(site.gate.link(site.url, incident, "hook")) == [401] * 4


def test_people_get_no_dead_link_and_only_their_messages_count_as_delivered(tmp_path):
    with apprise_receiver() as people, box(tmp_path, destinations=[people.settings]) as site:
        site.admin.post(f"/api/incidents/{site.fight(ends=True)}/acknowledge")
        assert site.admin.get("/healthz").json()["warnings"] == [NO_LINK_WARNING]
        wait_for(lambda: people.taken)
    (message,) = people.taken
    assert ("Fight on door" in message["message"], "http" in message["message"]) == (True, False)
    assert site.desk.dispatch.outboxes["people"].delivered == 1


def test_mqtt_forgets_removed_cameras_and_a_drill_is_no_fight(tmp_path):
    def get_retained_topics(camera):
        return {topic for topic, payload in heard.copy().items() if payload and camera in topic}

    port = free_port()
    destinations = [{"name": "broker", "url": f"mqtt://127.0.0.1:{port}"}]
    with program(port, MOSQUITTO, "-p", port), subscriber(port) as (publisher, heard):
        other_box_topic = "homeassistant/binary_sensor/fracas_gate-2_yard_fight/config"
        publisher.publish(other_box_topic, "{}", retain=True)
        with box(tmp_path, destinations=destinations) as site:
            wait_for(lambda: heard.get("fracas/gate/available") == "online")
            site.admin.post("/api/drill", json={"camera": "door"})
            site.fight(NASTY)
            wait_for(lambda: heard[f"fracas/gate/{slug(NASTY)}/fight"] == "ON")
            assert heard["fracas/gate/door/fight"] == "OFF"
            assert len(get_retained_topics("door")) == 5
            site.desk.feeds = {NASTY: site.desk.feeds[NASTY]}
            wait_for(lambda: not get_retained_topics("door"))
        with box(tmp_path, destinations=destinations, cameras=CAMERAS[:1]):
            wait_for(
                lambda: (
                    get_retained_topics(slug(NASTY)) <= {f"fracas/gate/{slug(NASTY)}/attributes"}
                )
            )
        assert heard[other_box_topic] == {}
