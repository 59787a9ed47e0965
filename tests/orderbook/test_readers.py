import numpy as np
import pandas as pd
import pytest

from tfstvae import orderbook

HEADER = "time,ask_price_1,ask_size_1,bid_price_1,bid_size_1,ask_price_2,ask_size_2,bid_price_2,bid_size_2"
ROWS = ["1,10.5,3,10.25,4,10.75,5,10,6", "2,10.75,5,10.25,1,,,10,6", "3,10.75,5,10,6,11,2,0,0"]
BOOK = [
    [[10.5, 3, 10.25, 4], [10.75, 5, 10, 6]],
    [[10.75, 5, 10.25, 1], [np.nan, 0, 10, 6]],
    [[10.75, 5, 10, 6], [11, 2, np.nan, 0]],
]


@pytest.fixture
def file(tmp_path):
    def write(*lines, name="book.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, *ROWS],
        [HEADER, *ROWS[::-1]],
        ["Exported book", "", HEADER, ROWS[0], ",,,,,,,,", *ROWS[1:], ""],
        [line.replace(",", ";").replace(".", ",") for line in (HEADER, *ROWS)],
        [HEADER, *(f"09:30:0{row}" for row in ROWS[::-1])],
        [HEADER, *(f"2024-01-31 09:30:00.{row}" for row in ROWS[::-1])],
        ["date," + HEADER, *(f"2024-01-0{row[0]},0{9 - int(row[0])}:00:0{row}" for row in ROWS)],
        ["ts,Ask1,AskVol1,Bid1,BidVol1,L2 Offer (USD),L2 Offer Qty,bidpx02,bidsz02", *ROWS],
        [
            "t"
            + "".join(f",{s}[{n}].{v}" for n in "01" for s in ("asks", "bids") for v in ("price", "amount")),
            *ROWS,
        ],
    ],
)
def test_tables_of_levels_as_they_are_exported(file, lines):
    book = orderbook.read_levels(file(*lines))
    np.testing.assert_array_equal(book, BOOK)
    assert orderbook.moves(book).tolist()[:2] == ["up", "down"]


def test_a_dataframe_with_its_columns_in_any_order(file):
    frame = pd.read_csv(file(HEADER, *ROWS))
    np.testing.assert_array_equal(orderbook.read_levels(frame[frame.columns[::-1]]), BOOK)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER.replace("bid_size_2", "note"), *ROWS], "lacks 'bid_size_2'"),
        ([HEADER.replace("_2", "_3"), *ROWS], "lacks 'ask_price_2'"),
        ([HEADER.replace("bid_size_2", "BidQty1"), *ROWS], "mean the same"),
        ([HEADER.replace("ask", "x").replace("bid", "ask").replace("x", "bid"), *ROWS], "swapped"),
        ([HEADER, ROWS[0], ROWS[2], ROWS[1]], "Row 4 is earlier"),
        ([HEADER, ROWS[0].replace(",3,", ",-3,")], "Row 2, column 'ask_size_1'.*negative"),
        ([HEADER, *ROWS, "4,10.75,5,10"], "Row 5, column 'bid_size_1'.*missing"),
        ([HEADER, *ROWS, ROWS[2].replace("11", "x")], "Row 5, column 'ask_price_2'.*not a number"),
        (["symbol," + HEADER, "A," + ROWS[0], "B," + ROWS[1]], "mixes the books of 'A', 'B'"),
        (ROWS, "read_lobster"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(file, lines, message):
    with pytest.raises(ValueError, match=f"book.csv: .*{message}"):
        orderbook.read_levels(file(*lines))


def test_lobster_prices_empty_levels_and_times(file):
    rows = [
        "105000,3,102500,4,107500,5,100000,6",
        "107500,5,102500,1,9999999999,0,100000,6",
        "107500,5,100000,6,110000,2,-9999999999,0",
    ]
    messages = [f"3420{at}.5,1,7,3,105000,-1" for at in range(3)]
    book = orderbook.read_lobster(file(*rows), file(*messages, name="messages.csv"))
    np.testing.assert_array_equal(book, BOOK)
    assert book["time"].to_numpy().tolist() == [34200.5, 34201.5, 34202.5]
    with pytest.raises(ValueError, match="has 2 rows"):
        orderbook.read_lobster(file(*rows), file(*messages[:2], name="messages.csv"))
    with pytest.raises(ValueError, match="four for each level"):
        orderbook.read_lobster(file(*messages))
    with pytest.raises(ValueError, match="use read_levels"):
        orderbook.read_lobster(file(HEADER, *ROWS))


def test_the_real_books(data_folder):
    bitstamp = orderbook.read_levels(data_folder / "bitstamp/book_10.csv.gz")
    assert bitstamp.shape == (48749, 10, 4)
    assert orderbook.moves(bitstamp).isin(["down", "up"]).sum() == 876
    stem = "lobster/MSFT_2012-06-21_34200000_37800000_{}_50.csv.gz"
    msft = orderbook.read_lobster(*(data_folder / stem.format(kind) for kind in ("orderbook", "message")))
    assert msft.shape == (1000, 50, 4)
    assert msft[0, 0].to_numpy().tolist() == [30.89, 1855, 30.88, 5345]
