"""The verifier's result is stored with an incident and shown to people."""

from playwright.sync_api import expect

from fracas.evidence.record import Record
from fracas.notify.message import Message
from rigs.desk import box
from rigs.product import wait_for
from rigs.receivers import webhook

RECORD_0_3_0 = (
    '{"id":"a1","number":1,"kind":"fight","box":"gate","camera":"door",'
    '"started":"2026-12-01T10:00:00Z","clock_synchronised":true,"running_seconds":5.0,'
    '"ended":null,"seconds":null,"reason":null,"score":0.9,"where":null,"silenced":null,'
    '"drill":false,"told":[],"acknowledged":null,"verdict":null,"judged":null,"note":"",'
    '"kept":false,"snapshot":false,"clip":"none","clip_offset":0.0,"curve":[],"bytes":0}'
)


def test_a_record_of_0_3_0_serialises_to_the_same_bytes():
    assert Record.model_validate_json(RECORD_0_3_0).model_dump_json() == RECORD_0_3_0


def test_an_unverified_fight_is_stored_escalated_and_shown_as_such(new_page, tmp_path):
    result = {"first_stage_score": 0.95, "verifier_score": 0.0, "verified": False}
    with (
        webhook(after_seconds=0.2) as hook,
        box(tmp_path, destinations=[hook.settings], web={"login": False}) as site,
    ):
        incident = site.fight(**result)
        page = new_page(f"{site.url}/#incident/{incident}")
        for heading in ("#alarm-title", "#incident-title"):
            expect(page.locator(heading)).to_have_text("Fight on door (unverified)")
        (stored,) = site.admin.get("/api/incidents").json()
        (event,) = wait_for(lambda: hook.taken)
    assert result.items() <= stored.items()
    assert Message(event).title() == "Fight on door (unverified)"
    for verified in (True, None):
        event["data"]["verified"] = verified
        assert Message(event).title() == "Fight on door"
