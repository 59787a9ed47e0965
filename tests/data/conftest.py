import pytest

from tfstvae.data.read import read


@pytest.fixture
def read_text(tmp_path):
    """Read a table that is given as text, with `|` for line ends where it has none."""

    def run(text, sites=None, name="data.csv", reader=read, **options):
        def write(name, text):
            (tmp_path / name).write_bytes((text if "\n" in text else text.replace("|", "\n")).encode())
            return tmp_path / name

        return reader(write(name, text), sites=sites and write("sites.csv", sites), **options)

    return run
