"""Frames from other libraries, scales with open ends, and rows that are sorted or repeated."""

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from pandas.testing import assert_frame_equal

from fip_nb import FiP, TableWarning
from fip_nb.table import read_table

pytestmark = pytest.mark.filterwarnings("error::fip_nb.TableWarning")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    ward, dose = rng.choice(["east", "north", "west"], 500), rng.uniform(-1, 1, 500)
    return pd.DataFrame({"ward": ward, "dose": dose, "response": dose + (ward == "east") + rng.laplace(0, 0.3, 500)})


def fit(table):
    return FiP(progress=False).fit(table)


def with_views(table):
    views = pyarrow.array(table.ward.tolist(), pyarrow.string_view())
    return table.assign(ward=pd.arrays.ArrowExtensionArray(views))


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.table, with_views])
def test_other_frames_give_what_pandas_gives(table, convert):
    model, expected = fit(convert(table)), fit(table)
    assert_frame_equal(model.edge_scores_, expected.edge_scores_)
    answer = model.counterfactual(convert(table), do={"dose": 0.0})
    assert_frame_equal(answer, expected.counterfactual(table, do={"dose": 0.0}))
    question = "response", {"ward": "east"}, {"ward": "west"}
    for ask in (FiP.effect, FiP.row_effects):
        np.testing.assert_allclose(ask(model, *question, rows=convert(table)), ask(expected, *question, rows=table))


@pytest.mark.parametrize(
    "convert",
    [
        polars.from_pandas,
        pyarrow.table,
        lambda table: pyarrow.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_ordered_levels_keep_their_order(table, convert):
    levels = ("west", "east", "north")
    frame = convert(table.astype({"ward": pd.CategoricalDtype(levels, ordered=True)}))
    if isinstance(frame, polars.DataFrame):
        frame = frame.cast({"ward": polars.Enum(levels)})
    ward = read_table(frame)[0].columns[0]
    assert ward.ordered and ward.levels == levels


def test_a_lazy_frame_is_refused_with_advice(table):
    with pytest.raises(TypeError, match="collect a lazy frame"):
        fit(polars.from_pandas(table).lazy())


@pytest.mark.parametrize("levels", [["0", "1", "2", "3+"], ["<1", "1", "2", ">2"], ["0", "1-2", "3-5", "6 or more"]])
def test_a_scale_with_open_ends_keeps_its_levels(table, levels):
    schema, _ = read_table(table.assign(children=np.resize(levels, len(table))))
    assert set(schema.columns[-1].levels) == set(levels)


def test_a_capped_measurement_is_not_called_missing(table):
    with pytest.raises(ValueError, match=r"'90\+'.*Strip the signs"):
        read_table(table.assign(age=np.resize([*map(str, range(50, 90)), "90+"], len(table))))


@pytest.mark.parametrize("by", ["dose", "response"])
def test_sorted_rows_give_the_same_graph_and_no_advice(table, by):
    assert set(fit(table.sort_values(by)).graph_.edges) == set(fit(table).graph_.edges) != set()


@pytest.mark.parametrize("decimals", [1, 15])
def test_repeated_rows_earn_a_warning(decimals):
    noise = np.random.default_rng(0).normal(size=(300, 6)).round(decimals)
    with pytest.warns(TableWarning, match="drop_duplicates"):
        read_table(np.tile(noise, (5, 1)))
