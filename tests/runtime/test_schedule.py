from datetime import datetime
from unittest.mock import patch
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.desk.silence import Silences
from fracas.incidents.schedule import parse_period


@pytest.fixture(autouse=True, scope="module")
def synchronised_clock():
    with patch("fracas.wall_clock.is_synchronised", return_value=True):
        yield


@pytest.mark.parametrize(
    ("moment", "silenced"),
    [
        ("2027-03-27T20:59+00:00", True),
        ("2027-03-27T21:00+00:00", False),
        ("2027-03-28T03:59+00:00", False),  # The clocks went forward that night.
        ("2027-03-28T04:00+00:00", True),
        ("2027-03-28T22:00+00:00", True),
        ("1970-01-01T12:00+00:00", False),
    ],
)
def test_a_night_in_the_sites_time_zone(moment, silenced, monkeypatch):
    monkeypatch.setattr("time.time", datetime.fromisoformat(moment).timestamp)
    silences = Silences({"door": [parse_period("Sat 22:00-06:00")]}, ZoneInfo("Europe/Madrid"))
    assert (silences.reason("door"), silences.reason("yard")) == (
        "schedule" if silenced else None,
        None,
    )


@given(st.integers(0, 1439), st.integers(0, 1439), st.integers(0, 6), st.integers(0, 1439))
def test_hours_and_their_opposite_cover_each_minute_once(start, end, weekday, minute):
    first, second = (f"{m // 60}:{m % 60:02}" for m in (start, end))
    if start != end:
        periods = parse_period(f"{first}-{second}"), parse_period(f"{second} - {first}")
        assert sum(period.holds(weekday, minute) for period in periods) == 1


def test_days_as_people_write_them():
    assert parse_period("Friday \u2013 mon, Wed").days == {4, 5, 6, 0, 2}
    for text in ("", "weekdays", "Mon 9-17", "Mon 25:00-26:00", "10:00-10:00", "10:00pm-6:00am"):
        with pytest.raises(ValueError, match=r"write days|two different"):
            parse_period(text)


@given(
    st.sampled_from(["Europe/Madrid", "America/New_York", "Australia/Lord_Howe"]),
    st.sampled_from(["03-14", "03-28", "04-04", "10-03", "10-31", "11-07"]),
    st.integers(0, 1439),
    st.integers(1, 1439),
    st.integers(-900, 900),
)
def test_schedules_follow_the_wall_clock_across_daylight_saving(zone, day, start, length, offset):
    end, zone = (start + length) % 1440, ZoneInfo(zone)
    period = parse_period(f"{start // 60}:{start % 60:02}-{end // 60}:{end % 60:02}")
    moment = (
        datetime.fromisoformat(f"2027-{day}T02:30").replace(tzinfo=zone).timestamp() + 60 * offset
    )
    shown = datetime.fromtimestamp(moment, zone)
    with patch("time.time", lambda: moment):
        alerts = Silences({"door": [period]}, zone).reason("door") is None
    assert alerts == ((60 * shown.hour + shown.minute - start) % 1440 < length)
