import pytest

DATA = "time,007,07|2024-01-01,1,2|2024-01-02,3,4"


@pytest.mark.parametrize(
    "sites",
    [
        "id,latitude,longitude,district,capacity|007,45.125,9.5,Old Town,1200|07,-3,7.25,Port,80",
        "Capacity;LNG;Lat;District;Site ID|80;7,25;-3;Port;07|x;y;z;?;7|1.200;9,5;45,125;Old Town;007",
        "Sites|Rows,2||,Tag,Lat (deg),Lon (deg),district,capacity|"
        "0,007,45.125,9.5,Old Town,1200|1,07,-3,7.25,Port,80",
        "site,lat,long,district,capacity|007,45.125,9.5,Old Town,1200|"
        "07,-3,7.25,Port,80|07,-3,7.25,Port,80|Total,,,,1280",
    ],
)
def test_columns_become_coordinates(read_text, sites):
    data = read_text(DATA, sites)
    found = [data[name].values.tolist() for name in ("site", "latitude", "longitude", "district", "capacity")]
    assert found == [["007", "07"], [45.125, -3], [9.5, 7.25], ["Old Town", "Port"], [1200, 80]]


def test_codes_stay_text_and_positions_may_be_planar(read_text):
    data = read_text(DATA, "station,Easting,Northing,district,Post Code|07,1,2,1,0100|007,3,4,2,2000")
    assert [data[name].values.tolist() for name in ("x", "district", "post_code")] == [
        [3, 1],
        ["2", "1"],
        ["2000", "0100"],
    ]


def test_a_file_of_text_alone(read_text):
    assert list(read_text("time,a,b|2024-01-01,1,2", "My sites||site,district|b,S|a,N")["district"]) == [
        "N",
        "S",
    ]


def test_row_numbers_are_not_taken_for_ids(read_text):
    data = read_text("time,1,2|2024-01-01,1,2", "id,sensor_id,x,y|1,2,20,0|2,1,10,0")
    assert list(data["x"]) == [10, 20]


@pytest.mark.parametrize(
    ("sites", "message"),
    [
        ("id,x,y|007,1,2", "lacks '07'"),
        ("id,x,y|7,1,2|8,1,2", "leading zeros"),
        ("id,x,y|007,1,2|07,1,2|07,1,3", r"Row 4.*listed before with another y"),
        ("id,lat,lon|007,144.9,-37.8|07,1,2", r"Row 2.*not a latitude"),
        ("id,lat|007,1|07,2", "both latitude and longitude"),
        ("id,capacity|007,high|07,2", "'high' is not a number"),
    ],
)
def test_refusals(read_text, sites, message):
    with pytest.raises(ValueError, match=rf"sites\.csv: .*{message}"):
        read_text(DATA, sites)
