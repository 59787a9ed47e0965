import numpy as np
import pandas as pd
import pytest

from tfstvae.data.schema import SITE_DIMS, Schema
from tfstvae.layers.clock import Clock
from tfstvae.layers.domain import unix_seconds


def clock_for(step, zone=None, start="2021-03-10 05:00", count=9000, holidays=None):
    times = pd.date_range(start, periods=count, freq=step, tz=zone)
    schema = Schema(SITE_DIMS, (("a",), ("value",)), step, zone)
    return Clock(schema, unix_seconds(times[0]), holidays), times, np.arange(count, dtype="int32")


@pytest.mark.parametrize(
    "zone", [None, "Australia/Melbourne", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"]
)
def test_calendar_follows_the_local_clock(zone):
    clock, times, rows = clock_for("1800s", zone, count=18_000)
    hours = times.hour + times.minute / 60
    np.testing.assert_allclose(clock.waves(rows)[:, 0], np.sin(2 * np.pi * hours / 24), atol=1e-4)
    np.testing.assert_array_equal(np.argmax(clock.weekday(rows), 1), times.day_of_week)


def test_a_day_earlier_is_the_same_hour_across_both_clock_changes():
    clock, times, rows = clock_for("3600s", "Australia/Melbourne")
    earlier = clock.earlier(rows[200:], 168, np)
    np.testing.assert_array_equal(earlier, clock.earlier(rows[200:], 168))
    assert set(rows[200:] - earlier) == {167, 168, 169}
    # Only the hours at the changes themselves, which are skipped or come twice, have no exact match.
    assert (times[earlier].hour != times[200:].hour).sum() <= 2


@pytest.mark.parametrize(
    ("step", "zone", "count"),
    [("3600s", "Europe/Paris", 9000), ("1D", "Europe/Paris", 900), ("1MS", None, 1500)],
)
def test_stamps_map_back_to_their_rows(step, zone, count):
    clock, times, rows = clock_for(
        step, zone, start="1901-01-01" if step == "1MS" else "2021-01-01", count=count
    )
    np.testing.assert_array_equal(clock.row(np.array([unix_seconds(time) for time in times])), rows)


def test_holidays_are_local_days():
    clock, times, rows = clock_for("3600s", "Australia/Melbourne", "2022-10-25", 24 * 14, holidays="AU-VIC")
    np.testing.assert_array_equal(clock.holiday(rows), times.strftime("%F") == "2022-11-01")  # Cup Day.


def test_an_unknown_country_is_named():
    with pytest.raises(ValueError, match="Atlantis"):
        clock_for("3600s", holidays="Atlantis")
