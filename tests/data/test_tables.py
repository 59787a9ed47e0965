"""Layouts, headers and numbers."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tfstvae.data import table
from tfstvae.data.read import read, read_covariates
from tfstvae.data.schema import Schema

A, B, C = "2024-01-31 00:00", "2024-01-31 01:00", "2024-01-31 02:00"
WIDE = f"time,007,07|{A},1,2.5|{B},3,4|{C},,6"
LONG = f"{A},007,1|{A},07,2.5|{B},007,3|{B},07,4|{C},07,6"
VALUES = [[1, 2.5], [3, 4], [np.nan, 6]]


def check(data, sites=("007", "07"), values=VALUES):
    assert data.dims == ("time", "site", "variable")
    assert list(data.indexes["site"]) == list(sites)
    assert list(data.indexes["time"]) == list(pd.to_datetime([A, B, C]))
    np.testing.assert_array_equal(data[..., 0], values)
    assert data.sizes["variable"] == 1 and Schema.of(data).step == "3600s"


def rows(template, records=((A, "007", 1), (A, "07", 2.5), (B, "007", 3), (B, "07", 4), (C, "07", 6))):
    return "|".join(
        template.format(t=t, d=t[:10], h=int(t[11:13]), s=s, v=v, n=n) for n, (t, s, v) in enumerate(records)
    )


SAME = {
    "wide": WIDE,
    "mark and fence": f"\ufeff```csv|{WIDE}|```",
    "title": f"Traffic, by site||{WIDE}",
    "padded details": f"Report,Traffic,|From,2024-01-31,|Rows,3,|,,|{WIDE}",
    "comments": f"# exported 2024-02-01, by ops|# units: GB|{WIDE}",
    "units": WIDE.replace("07|", "07|UTC,GB,GB|"),
    "groups": f",North,North|{WIDE}",
    "unnamed time": WIDE.removeprefix("time"),
    "foreign time": WIDE.replace("time", "Zeitpunkt"),
    "row numbers": f",time,007,07|0,{A},1,2.5|1,{B},3,4|2,{C},,6",
    "total row": f"{WIDE}|Total,4,12.5",
    "foreign total": f"{WIDE}||Genel toplam,4,12.5|Source: city of 2024",
    "bare total": f"{WIDE}|,4,12.5",
    "total column": f"time,007,07,Grand Total|{A},1,2.5,3.5|{B},3,4,7|{C},,6,6",
    "weekday": f"time,weekday,hour,007,07,notes|{A},Wed,0,1,2.5,|{B},Wed,1,3,4,rain|{C},Wed,2,,6,",
    "interval": f"end,start,007,07|{B},{A},1,2.5|{C},{B},3,4|2024-01-31 03:00,{C},,6",
    "header twice": WIDE.replace(f"|{B}", f"|time,007,07|{B}"),
    "semicolons": f"sep=;|time;007;07;|{A};1;2,5;|;;;|{B};3;4;|{C};n/a;6;",
    "spaced quotes": f'"time", "007", "07"|"{A}", "1", "2,5"|"{B}", "3", "4"|"{C}", "", "6"',
    "pipes": WIDE.replace("|", "\n").replace(",", " | "),
    "aligned": "time   007  07\n2024-01-31T00:00  1 2.5\n  2024-01-31T01:00  3 4\n2024-01-31T02:00 NA 6\n",
    "long": f"time,site,value|{LONG}",
    "long without header": LONG,
    "long, foreign": f"Zeitpunkt,Ort,Anzahl|{LONG}",
    "long, nixtla": "unique_id,ds,y|" + rows("{s},{t},{v}"),
    "long, camel case": "Trips,PULocationID,pickupDatetime|" + rows("{v},{s},{t}"),
    "long, details": "Exported:,2024-02-01|Rows:,5||site,time,value|" + rows("{s},{t},{v}"),
    "long, total": f"time,site,value|{LONG}|,Total,16.5",
    "long, city portal": "ID,Date_Time,Year,Month,Mdate,Day,Time,Sensor_ID,Sensor_Name,Hourly_Counts|"
    + rows("10{n},{t},2024,January,31,Wednesday,{h},{s},Bourke St {s},{v}"),
    "long, date and hour": "Location_ID,Sensing_Date,HourDay,Total|" + rows("{s},{d},{h},{v}"),
    "long, network": "Date,Time,eNodeB,Cell Name,DL Volume (GB)|" + rows("{d},{h}:00,E1,{s},{v}"),
    "long, parts": "station,year,month,day,hour,pm25|" + rows("{s},2024,1,31,{h},{v}"),
    "long, midnight dates": "site,date,hour,count|" + rows("{s},{d} 00:00:00,{h},{v}"),
    "long, place as text": "time,site,passenger number,Location|" + rows('{t},{s},{v},"-37.8, 144.9"'),
    "long, grand total": f"time,site,value|{LONG}|{C},Total,16.5",
    "row count": f"{WIDE}||3 rows exported",
    "old Mac line ends": f"Traffic||{WIDE}".replace("|", "\r") + "\n",
    "a column a stamp": f"site,{A},{B},{C}|007,1,3,|07,2.5,4,6",
}


@pytest.mark.parametrize("name", SAME)
def test_exports_give_the_clean_array(read_text, name):
    check(read_text(SAME[name]))


@pytest.mark.parametrize(
    "ids",
    [
        ("1", "2"),
        ("NA", "None"),
        ("Station", "Market"),
        ("Min", "May"),
        ("Cell 1", "Cell 2"),
        ("286-01-1234", "10-2-11"),
        ("Marina 2024", "May 2024"),
    ],
)
def test_odd_ids_stay_sites(read_text, ids):
    check(read_text(WIDE.replace("007,07", ",".join(ids))), ids)
    check(
        read_text(f"time,site,value|{LONG}".replace(",007,", f",{ids[0]},").replace(",07,", f",{ids[1]},")),
        ids,
    )


def test_a_long_table_of_one_site(read_text):
    for site in ("A", "17"):
        check(read_text(f"time,site,value|{A},{site},1|{B},{site},2|{C},{site},3"), [site], [[1], [2], [3]])


def test_numbered_sites_that_rarely_share_a_stamp(read_text):
    data = read_text(f"time,site,v|{A},1,5|{B},2,6|{C},1,7")
    check(data, ["1", "2"], [[5, np.nan], [np.nan, 6], [7, np.nan]])


def test_variables_as_columns_or_as_rows(read_text):
    columns = read_text(f"time,site,in,out|{A},a,1,2|{A},b,3,4|{B},a,5,6|{B},b,7,")
    stacked = read_text(
        f"time,site,metric,value|{A},a,in,1|{A},a,out,2|{A},b,in,3|{A},b,out,4|{B},a,in,5|{B},a,out,6|{B},b,in,7"
    )
    np.testing.assert_array_equal(columns, [[[1, 2], [3, 4]], [[5, 6], [7, np.nan]]])
    xr.testing.assert_identical(columns, stacked)


def test_a_long_tables_fixed_columns_describe_its_sites(read_text):
    data = read_text(
        "time,site,Lat,Lon,district,capacity,load|"
        f"{A},a,1.5,2,N,10,1|{A},b,3.5,4,S,20,2|{B},a,1.5,2,N,10,3|{B},b,3.5,4,S,20,4"
    )
    assert list(data["variable"]) == ["load"]
    assert [list(data[name]) for name in ("latitude", "district", "capacity")] == [
        [1.5, 3.5],
        ["N", "S"],
        [10, 20],
    ]


def test_positions_stand_in_for_ids(read_text):
    data = read_text(f"time,x,y,load|{A},0,0,1|{A},0,1,2|{A},1,0,3|{A},1,1,4|{B},0,0,5|{B},0,1,6|{B},1,1,8")
    np.testing.assert_array_equal(data[..., 0], [[1, 2, 3, 4], [5, 6, np.nan, 8]])
    assert list(data["x"]) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "heads", [[f"{h}:00" for h in range(24)], [f"H{h}" for h in range(1, 25)], range(24)]
)
def test_a_column_for_each_hour(read_text, heads):
    days = [f"a,2024-01-{20 + day}," + ",".join(str(24 * day + h) for h in range(24)) for day in range(2)]
    data = read_text("|".join(["site,date," + ",".join(map(str, heads)), *days]))
    np.testing.assert_array_equal(data[:, 0, 0], range(48))
    assert data.indexes["time"].equals(pd.date_range("2024-01-20", periods=48, freq="h"))


def test_keywords_name_columns(read_text):
    text = f"a,b,c,d,e|{A},{C},1,1,5|{A},{C},1,2,6|{B},{C},1,1,7"
    data = read_text(text, time="A", site=["c", "d"], values="e")
    assert list(data["site"]) == ["1/1", "1/2"]
    np.testing.assert_array_equal(data[..., 0], [[5, 6], [7, np.nan]])
    with pytest.raises(ValueError, match="site='f' does not name"):
        read_text(text, site="f")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234,5", "2.000"], {}, [1234.5, 2000]),
        (["1,234.5", "2,000"], {}, [1234.5, 2000]),
        (["1\xa0234,5", "1'000"], {}, [1234.5, 1000]),
        (["1.234", "0.125"], {}, [1.234, 0.125]),
        (["1.234", "1.000.000"], {}, [1234, 1e6]),
        (["1.234", "987"], {"decimal": ","}, [1234, 987]),
        (["1,234", "987"], {"decimal": ","}, [1.234, 987]),
        (["(5)", "7-"], {}, [-5, -7]),
        (["\N{MINUS SIGN}1,5E+03", "45 %"], {}, [-1500, 45]),
        (["#N/A", " 0 "], {}, [np.nan, 0]),
        (["-999.0", "down"], {"missing": [-999, "Down"]}, [np.nan, np.nan]),
        (["inf", "1"], {"missing": "inf"}, [np.nan, 1]),
    ],
)
def test_numbers(read_text, cells, options, expected):
    data = read_text(f"time;a;b|{A};{cells[0]};1|{B};{cells[1]};2", **options)
    np.testing.assert_array_equal(data[:, 0, 0], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"time;a|{A};987|{B};1.234", r"Row 3, column 'a': '1.234' may have a decimal.*decimal="),
        (f"time;a|{A};1,5|{B};2,5|{C};1.5", r"Row 4.*'1.5' does not fit"),
        (f"time,a|{A},1|{B},12 cars|{C},3", r"Row 3.*'12 cars' is not a number"),
        (f"time,a|{A},1|{B},-inf", r"Row 3.*infinite"),
        (f"time,a,a|{A},1,2|{B},3,4", "names repeat: 'a'"),
        (f"time,a,b|{A},1,5,2,5|{B},3,5,4,5", "Column 4 holds values but has no name"),
        (f"time,a|{A},1|,2|{C},3", r"Row 3.*not a date"),
        (f"time,a|{A},1|{B},2|,7", r"Row 4.*not a date"),
        (f"time,a|{A},1|{B},2|2O24-01-31 02:00,7", r"Row 4.*not a date"),
        (f"time,a|2O24-01-31 00:00,1|{B},2|{C},7", r"Row 2.*not a date"),
        (f"time,site,v|{A},a,1|{A},,2|{B},a,3", r"Row 3.*not a site id"),
        (f'time,a|{A},1|{B},"2|{C},3', "do not form a table"),
        (f"time,a|{A},x|{B},y", "no column of numbers"),
        (f"time,a|{A},1|{B},2|l024-01-31 02:00,7", r"Row 4.*not a date"),
        (f"time,a,b|{A},5 kWh,1|{B},7 kWh,2", "'5 kWh' is not a number"),
        (f"time,Ort,v|{A},a,5|{B},a,6|{C},b,7", "'Ort' may hold site ids"),
        (f"time,slot,v|{A},1,5|{A},2,6|{B},1,7|{B},2,8", "'slot' may hold hours or site ids"),
        ("a,b|1,2|3,4", "start= and step="),
        ("time,a,b", "no rows"),
        ("time,1,2", "no rows"),
        ("", "empty"),
    ],
)
def test_refusals_name_the_cause(read_text, text, message):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read_text(text)


def test_a_row_with_a_field_too_many_is_refused_however_late(read_text):
    lines = [f"{stamp},1,2" for stamp in pd.date_range(A, periods=300, freq="h")]
    lines[250] += ",5"
    with pytest.raises(ValueError, match="line 252"):
        read_text("|".join(["time,a,b", *lines]))


@pytest.mark.parametrize(
    ("text", "options", "sites"),
    [
        ("a,b|1,2.5|3,4|,6", {}, ["a", "b"]),
        (",a,b|0,1,2.5|1,3,4||2,,6", {}, ["a", "b"]),
        ("t,a,b|0,1,2.5|1,3,4|2,,6", {}, ["a", "b"]),
        ("1,2.5|3,4|,6", {}, ["0", "1"]),
        ("007,07|1,2.5|3,4|,6", {}, ["007", "07"]),
        ("8,9|1,2.5|3,4|,6", {"header_row": 1}, ["8", "9"]),
    ],
)
def test_files_without_stamps(read_text, text, options, sites):
    check(read_text(text, start=A, step="1h", **options), sites)


def test_without_stamps_no_row_is_guessed_at(read_text):
    assert read_text("a,b|1,2|,|3,4", start=A, step="1h").shape[0] == 3
    assert read_text("a|1||3", start=A, step="1h").shape[0] == 3
    assert read_text("8,9|1,2|3,4", start=A, step="1h", header_row=0).shape[0] == 3
    with pytest.raises(ValueError, match="header_row=1 for ids"):
        read_text("8,9|1,2|3,4", start=A, step="1h")
    with pytest.raises(ValueError, match="start= is for a file without stamps"):
        read_text(WIDE, start=A, step="1h")


@pytest.fixture
def frame():
    return pd.DataFrame(VALUES, pd.to_datetime([A, B, C]), ["007", "07"])


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "TXT", "xlsx", "parquet"])
def test_formats(tmp_path, frame, suffix):
    write = {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.get(suffix, frame.to_csv)
    write(tmp_path / f"data.{suffix}")
    check(read(tmp_path / f"data.{suffix}"))


def test_dataframes(frame):
    long = frame.rename_axis(index="time", columns="site").stack().rename("load")
    before = frame.copy()
    for source in (
        frame,
        frame.reset_index(),
        frame.astype("Float64"),
        frame.astype("str"),
        frame.to_period("h"),
    ):
        check(read(source))
    for source in (
        long,
        long.reset_index(),
        long.reset_index().astype({"site": "category"}),
        long.to_frame().unstack()[::-1].iloc[:, :2],
    ):
        check(read(source))
    check(read(frame.reset_index(drop=True), start=A, step="1h"))
    pd.testing.assert_frame_equal(frame, before)


def test_workbooks(tmp_path, frame):
    path = tmp_path / "book.xlsx"
    mixed = frame.astype(object).set_axis([7, "07"], axis=1)
    mixed.iloc[0, 1] = "2,5"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["Counts by site"]}).to_excel(writer, sheet_name="notes", index=False)
        pd.DataFrame({"id": [7, "07"], "x": [1, 2], "y": [3, 4]}).to_excel(
            writer, sheet_name="sites", index=False
        )
        mixed.to_excel(writer, sheet_name="January", startrow=2, startcol=1)
    data = read(path, sites=path)
    check(data, ["7", "07"])
    assert list(data["y"]) == [3, 4]
    with pd.ExcelWriter(path, mode="a") as writer:
        frame.to_excel(writer, sheet_name="February")
    with pytest.raises(ValueError, match=r"'January', 'February'.*sheet="):
        read(path)
    check(read(path, sheet="February"))


def test_other_encodings_are_named_not_guessed(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        (path := tmp_path / "data.csv").write_text(WIDE.replace("|", "\n").replace("007", "Süd"), encoding)
        with pytest.raises(ValueError, match="encoding="):
            read(path)
        check(read(path, encoding=encoding), ["Süd", "07"])


@pytest.mark.parametrize("suffix", ["csv.gz", "zip", "csv.xz", "xlsx", "parquet", "nc", "h5", "npy", "npz"])
def test_damaged_files(tmp_path, suffix):
    (path := tmp_path / f"data.{suffix}").write_bytes(gzip.compress(WIDE.encode())[:-12])
    with pytest.raises(ValueError, match=r"^data\."):
        read(path)
    with pytest.raises(FileNotFoundError, match="no file"):
        read(tmp_path / f"other.{suffix}")


def test_a_table_past_the_limit_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(table, "MAX_CELLS", 8)
    with pytest.raises(ValueError, match="over 8 cells"):
        read_text(WIDE)


def test_covariates(read_text):
    data = read_text(WIDE)
    times = data.indexes["time"]
    city = read_text(f"time,temperature,match|{A},1.5,no|{B},2,Yes|{C},3,no", reader=read_covariates)
    assert city.dims == ("time", "variable") and list(city["variable"]) == ["temperature", "match"]
    np.testing.assert_array_equal(
        Schema.of(data, city).covariate_values(city, times)[:, 0], [[1.5, 0], [2, 1], [3, 0]]
    )
    local = read_text(f"time,site,price|{LONG}|{C},007,5", reader=read_covariates)
    assert Schema.of(data, local).covariate_values(local, times)[2].tolist() == [[5], [6]]
    with pytest.raises(ValueError, match="'weather' holds other text"):
        read_text(f"time,wind,weather|{A},1,rain|{B},2,sun", reader=read_covariates)
