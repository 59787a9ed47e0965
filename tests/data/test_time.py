"""Stamps, steps, repeats and clock changes."""

import numpy as np
import pandas as pd
import pytest

from tfstvae.data.read import read
from tfstvae.data.schema import Schema

HOURS = pd.date_range("2024-01-12 22:00", periods=30, freq="h")
ZONE = "Europe/Berlin"


def column(stamps, header="time"):
    return "|".join([f"{header};a", *(f"{stamp};{number}" for number, stamp in enumerate(stamps))])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.000",
        "%Y/%m/%d %H:%M",
        "%Y.%m.%d. %H:%M",
        "%Y-%m-%d %H",
        "%Y-%m-%d_%H:%M",
        "%d/%m/%Y %H:%M",
        "%-m/%-d/%y %-I:%M:%S %p",
        "%m/%d/%Y, %I %p",
        "%d.%m.%Y %H.%M",
        "%d.%m.%y %H:%M Uhr",
        "%d/%m/%Y %Hh%M",
        "%d-%b-%y %H:%M",
        "%d%b%Y:%H:%M:%S",
        "%a, %d %b %Y %H:%M:%S",
        "%A, %B %d, %Y %I:%M %p",
        "%b %dth %Y at %I%p",
        "%Y年%m月%d日 %H:%M",
        "%a %b %d %H:%M:%S %Y",
        "%H:%M %d/%m/%Y",
        "%Y%m%d%H",
        "%Y%m%d%H%M",
        "%Y%m%dT%H%M%S",
        "%Y%m%d %H:%M",
        "%d.%m.%Y %H:%M - %d.%m.%Y %H:59",
        "%Y-%m-%d %H:%M-%H:59",
    ],
)
def test_spellings(read_text, form):
    assert read_text(column(HOURS.strftime(form))).indexes["time"].equals(HOURS)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Date;Time", "%d/%m/%Y;%H:%M"),
        ("Datum;Uhrzeit", "%d.%m.%Y;%H:%M:%S"),
        ("day;slot", "%Y-%m-%d;%H:00-%H:59"),
        ("date;time", "%Y%m%d;%H%M"),
        ("date;hour", "%Y-%m-%d;%-I %p"),
        ("DATE;HOUR_OF_DAY", "%Y-%m-%d;%H"),
        ("date;hour;minute", "%Y-%m-%d;%H;%M"),
        ("Year;Month;Day;Hour", "%Y;%b;%d;%H"),
    ],
)
def test_time_in_several_columns(read_text, header, form):
    data = read_text(column(HOURS.strftime(form), header))
    assert data.indexes["time"].equals(HOURS) and list(data["site"]) == ["a"]


def test_an_hour_column_by_another_name_is_no_site(read_text):
    hours = pd.date_range("2024-01-13", periods=48, freq="h")
    text = column(hours.strftime("%Y-%m-%d;%H"), "date;tunti")
    with pytest.raises(ValueError, match=r"'tunti'.*time="):
        read_text(text)
    assert read_text(text, time=["date", "tunti"]).indexes["time"].equals(hours)


def test_hours_that_end_at_24(read_text):
    slots = [f"{stamp:%Y-%m-%d};{stamp.hour + 1}" for stamp in HOURS]
    assert read_text(column(slots, "date;hour")).indexes["time"].equals(HOURS)
    assert read_text(column(["2024-01-12 23:00", "2024-01-12 24:00"])).indexes["time"].equals(HOURS[1:3])


def test_numbers_as_stamps(read_text):
    seconds = HOURS.as_unit("s").asi8
    for stamps in (
        seconds,
        seconds * 1000,
        seconds * 10**9,
        seconds * 1.0,
        (seconds / 86400 + 25569).round(5),
    ):
        assert read_text(column(stamps)).indexes["time"].equals(HOURS)
    assert read_text(column(seconds).replace("time;a", ";7")).indexes["time"].equals(HOURS)
    local = HOURS.tz_localize("UTC").tz_convert(ZONE)
    assert read_text(column(seconds), timezone=ZONE).indexes["time"].equals(local)
    assert read_text(column(HOURS, "time_utc"), timezone=ZONE).indexes["time"].equals(local)


def test_day_and_month_order(read_text):
    text = column(["01/02/2024", "02/02/2024", "03/02/2024"])
    with pytest.raises(ValueError, match=r"Row 2.*dayfirst="):
        read_text(text)
    assert Schema.of(read_text(text, dayfirst=True)).step == "1D"
    assert read_text(text, dayfirst=False, step="1D").indexes["time"][-1] == pd.Timestamp("2024-03-02")
    with pytest.raises(ValueError, match=r"Row 4.*'02/15/2024' is not a date"):
        read_text(column(["13/02/2024", "14/02/2024", "02/15/2024"]))
    with pytest.raises(ValueError, match="four-digit years"):
        read_text(column(["24-01-13", "24-01-14", "24-01-15"]))


@pytest.mark.parametrize(
    ("freq", "form", "step"),
    [
        ("90s", "%F %T", "90s"),
        ("D", "%F", "1D"),
        ("W", "%F", "7D"),
        ("MS", "%Y-%m", "1MS"),
        ("MS", "%B %Y", "1MS"),
        ("ME", "%F", "1ME"),
        ("QS", "%F", "3MS"),
        ("YS", "%Y", "12MS"),
    ],
)
@pytest.mark.parametrize("timezone", [None, ZONE])
def test_steps_with_gaps_and_rows_in_any_order(read_text, freq, form, step, timezone):
    times = pd.date_range("2001-03-22", periods=12, freq=freq, tz=timezone)
    order = [11, 0, 3, 2, 1, 6, 7, 8, 10]
    data = read_text(column(times[order].strftime(form), "date"), timezone=timezone)
    assert data.indexes["time"].equals(times) and Schema.of(data).step == step
    assert data[order, 0, 0].values.tolist() == list(range(9)) and data.isnull().sum() == 3


def test_repeats(read_text):
    text = "time,a,b|2024-01-01,1,2|2024-01-02,3,4|2024-01-01,{},2"
    for same in (1, ""):
        assert read_text(text.format(same))[0, :, 0].values.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"Row 2 \(2024-01-01.*row 4.*\(1 and 5\).*duplicates="):
        read_text(text.format(5))
    for how, expected in (("sum", [6, 4]), ("mean", [3, 2]), ("last", [5, 2])):
        assert read_text(text.format(5), duplicates=how)[0, :, 0].values.tolist() == expected


@pytest.mark.parametrize(
    ("step", "pandas_step"), [("15min", "15min"), ("1 hour", "h"), ("1d", "D"), ("month", "MS")]
)
@pytest.mark.parametrize("how", ["sum", "mean", "last"])
def test_irregular_stamps_are_resampled_as_pandas_does(how, step, pandas_step):
    rng = np.random.default_rng(0)
    seconds = rng.choice(40 * 86400, 300, replace=False)
    times = pd.Timestamp("2024-10-01", tz=ZONE) + pd.to_timedelta(seconds, "s")
    log = pd.DataFrame({"time": times, "site": rng.choice([7, 8], 300), "load": rng.random(300)})
    with pytest.raises(ValueError, match="resample="):
        read(log)
    bins = log.pivot(index="time", columns="site", values="load").resample(pandas_step)
    expected = bins.sum(min_count=1) if how == "sum" else bins.agg(how)
    data = read(log, step=step, resample=how).sel(site=["7", "8"])
    assert list(data.indexes["time"]) == list(expected.index)
    np.testing.assert_allclose(data[..., 0], expected)


def test_one_stamp_off_the_step_is_named(read_text):
    with pytest.raises(ValueError, match=r"Row 32 \(2024-01-13 10:30:00\) is off the step of 1h"):
        read_text(column([*HOURS, "2024-01-13 10:30"]))


@pytest.mark.parametrize("year", ["2124", "2025", "1924", "0024", "9024"])
def test_a_mistyped_year_is_named(read_text, year):
    stamps = list(HOURS.astype(str))
    stamps[7] = stamps[7].replace("2024", year)
    for options in ({}, {"timezone": ZONE}, {"step": "1h", "resample": "sum"}):
        with pytest.raises(ValueError, match=rf"Row 9 \({year}.*from the other rows"):
            read_text(column(stamps), **options)


def test_a_step_that_would_exhaust_memory_is_refused(read_text):
    with pytest.raises(ValueError, match="past the limit"):
        read_text(column(pd.date_range("2020-01-01", periods=60, freq="MS")), step="1s")


@pytest.mark.parametrize(
    "options",
    [
        {"step": 5},
        {"step": "0h"},
        {"step": "soon"},
        {"step": "1ms"},
        {"resample": "1h"},
        {"resample": "sum"},
        {"start": "2024-01-01"},
        {"duplicates": "max"},
        {"timezone": "Berlin"},
        {"decimal": ";"},
    ],
)
def test_bad_keywords_are_named(read_text, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read_text(column(HOURS), **options)


def local_table(day, freq, zone=ZONE):
    times = pd.date_range(day, periods=60, freq=freq, tz=zone, name="time")
    return pd.DataFrame(np.arange(1.0, 181).reshape(60, 3), times, pd.Index(list("cab"), name="site"))


def without_zone(frame):
    return frame.assign(time=frame["time"].dt.tz_localize(None))


def check(data, truth):
    assert data.indexes["time"].equals(truth.index) and Schema.of(data).timezone == str(truth.index.tz)
    np.testing.assert_array_equal(data.sel(site=list(truth))[..., 0], truth)


@pytest.mark.parametrize("freq", ["h", "15min"])
@pytest.mark.parametrize(
    ("day", "zone"),
    [
        ("2024-03-30 20:00", ZONE),
        ("2024-10-26 20:00", ZONE),
        ("2024-10-26 20:00", "Europe/Dublin"),
        ("2018-02-17 18:00", "America/Sao_Paulo"),
    ],
)
def test_clock_changes_lose_nothing(day, zone, freq):
    truth = local_table(day, freq, zone)
    wide = without_zone(truth.reset_index())
    long = without_zone(truth.stack().rename("load").reset_index())
    by_site, by_text = (
        long.sort_values("site", kind="stable"),
        long.sort_values(["time", "site"], kind="stable"),
    )
    for frame in (
        wide,
        wide[::-1],
        long,
        long[::-1],
        by_site,
        by_site[::-1],
        by_text,
        pd.concat([wide, wide]),
    ):
        check(read(frame, timezone=zone), truth)


@pytest.mark.parametrize("site", list("cab"))
@pytest.mark.parametrize(
    ("freq", "gap"), [("h", [6]), ("h", [7]), ("h", [6, 7]), ("15min", [24, 25, 26, 27]), ("15min", [25, 30])]
)
def test_a_gap_in_the_repeated_hour(site, freq, gap):
    truth = local_table("2024-10-26 20:00", freq)
    truth.loc[truth.index[gap], site] = np.nan
    long = without_zone(truth.stack().dropna().rename("load").reset_index())
    check(read(long, timezone=ZONE), truth)
    if gap in ([7], [25, 30]):  # By site, a lone row can only count as the first pass.
        check(read(long.sort_values("site", kind="stable"), timezone=ZONE), truth)


def test_the_repeated_hour_needs_a_zone_and_an_order():
    wide = without_zone(local_table("2024-10-26 20:00", "h").reset_index())
    with pytest.raises(ValueError, match=r"2024-10-27 02:00.*timezone="):
        read(wide)
    with pytest.raises(ValueError, match="no order that tells"):
        read(wide.sample(frac=1, random_state=0), timezone=ZONE)


def test_24_rows_on_every_day():
    frame = pd.DataFrame({"a": 1.0}, pd.date_range("2024-03-30", "2024-10-29", freq="h"))
    with pytest.raises(ValueError, match=r"2024-03-31 02:00.*skips"):
        read(frame, timezone=ZONE)
    assert read(frame, timezone=ZONE, duplicates="sum").sum() == len(frame)
    frame.loc["2024-03-31 02:00"] = 0
    assert len(read(frame)) == len(frame)
    data = read(frame, timezone=ZONE)
    assert data.sum() == frame["a"].sum() and data.isnull().sum() == 1


@pytest.mark.parametrize(
    "form", ["%F %T%z", "%FT%T.000%z", "%d/%m/%Y %H:%M %Z", "%a %b %d %Y %T GMT%z (local)"]
)
def test_offsets(read_text, form):
    times = local_table("2024-10-26 20:00", "h").index
    text = column(times.strftime(form))
    assert read_text(text, timezone=ZONE).indexes["time"].equals(times)
    assert read_text(text).indexes["time"].equals(times.tz_convert("UTC"))
    summer = read_text(column(times[:5].strftime(form)))
    assert list(summer.indexes["time"].hour) == list(times[:5].hour)
    assert Schema.of(summer).align(summer)[0].equals(summer.indexes["time"])


def test_stamps_with_and_without_offsets_are_refused(read_text):
    with pytest.raises(ValueError, match=r"Row 3.*offset"):
        read_text(column(["2024-01-01 00:00Z", "2024-01-01 01:00"]))
