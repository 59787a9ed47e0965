import pytest

from tfstvae.files import bundled
from tfstvae.tuning.space import Range, read_space
from tfstvae.tuning.trials import check_space


@pytest.mark.parametrize("name", [path.stem for path in sorted(bundled("tuning").glob("*.toml"))])
def test_models_accept_every_value_of_a_bundled_space(name):
    space = read_space(name)
    assert all(space.values())
    assert list(check_space(space)) == list(space)


def test_a_named_model_gets_its_bundled_ranges():
    space = read_space(None, ["arima", "model_average", "si_var_convlstm"])
    assert [1, 1, 1] in space["arima"]["order"]
    assert "forgetting" in space["model_average"]
    assert space["si_var_convlstm"] == read_space()["dsi_var_convlstm"]


def test_settings_override_tables_which_override_shared_keys(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        'model = ["var", "elastic_net"]\nlags = [1, 2, 2]\nfactors = 4\n[elastic_net]\n'
        "lags = { min = 2, max = 9 }\npenalty = [0.1, 0.2]"
    )
    assert read_space(path, settings={"elastic_net.penalty": 0.5}) == {
        "var": {"lags": [1, 2], "factors": [4]},
        "elastic_net": {"lags": Range(2, 9), "penalty": [0.5]},
    }


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"model": "var", "lgas": [1, 2]}, "'lgas' is no setting of var. The settings: .*lags"),
        ({"var": {"batch_size": 8}}, "'batch_size' is no setting of var"),
        ({"model": "vra"}, "Unknown model"),
        ({"model": []}, "empty"),
        ({"var": 3}, "table of settings"),
        ({"var": {"lags": []}}, "no value"),
        ({"var": {"lags": {"min": 3, "max": 1}}}, "needs a range"),
        ({"var": {"lags": {"min": 1, "max": 3, "step": 2}}}, "needs a range"),
        ({"var": {"lags": {"min": 0, "max": 3, "log": True}}}, "above 0"),
        ({"var": {"lags": [1, 0]}}, "var refuses: lags"),
        ({"var": {"lags": {"min": 1, "max": 3.5}}}, "var refuses: lags"),
        ({"var": {"lags": float("nan")}}, "finite"),
        ({"format": 2}, "format 2"),
        ("absent.toml", "neither a file nor one of baselines, default"),
        (__file__, "must be TOML"),
    ],
)
def test_a_mistake_in_a_space_is_named(space, cause):
    with pytest.raises(ValueError, match=cause):
        check_space(read_space(space))
