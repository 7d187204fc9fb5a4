"""Real tables and real mistakes, at the layer that reads them."""

import io
import json
import tracemalloc
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch

from fip_nb import datasets
from fip_nb.table import MAX_COLUMNS, MAX_LEVELS, TableWarning, read_table
from fip_nb.table.read import read_whole
from fip_nb.table.schema import schema_from_json, schema_to_json

pytestmark = pytest.mark.filterwarnings("error::fip_nb.table.TableWarning")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 300)
    return pd.DataFrame(
        {
            "age": age,
            "bmi": (20 + 0.1 * age + rng.normal(size=300)).round(1),
            "change": rng.normal(size=300),
            "smoker": rng.random(300) < 0.4,
            "ward": rng.choice(["west", "east", "Süd"], 300),
        }
    )


@pytest.fixture
def schema(table):
    return read_table(table)[0]


def column(table, label, **options):
    schema, _ = read_table(table, **options)
    return schema.columns[schema.position(label, "label")]


def intervene(schema, rows, do):
    values, index = schema.encode(rows)
    interventions = schema.interventions(do, len(values), index, like=rows)
    for position, function in interventions.items():
        values[:, position] = function(values[:, position])
    return schema.decode(values, index, like=rows, interventions=interventions)


def test_encoding_and_untouched_input(table):
    before = table.copy(deep=True)
    schema, values = read_table(table)
    assert [column.kind for column in schema.columns] == ["continuous"] * 3 + ["discrete"] * 2
    assert values.dtype == torch.float64
    np.testing.assert_allclose(values[:, 1], (table.bmi - table.bmi.mean()) / table.bmi.std(ddof=0), atol=1e-13)
    values.zero_()
    schema.encode(table)[0].zero_()
    pd.testing.assert_frame_equal(table, before, check_exact=True)


@pytest.mark.parametrize("max_rows", [100, 1000])
def test_permuted_columns(table, max_rows):
    schema, values = read_table(table, max_rows=max_rows)
    order = [3, 0, 4, 2, 1]
    other, permuted = read_table(table.iloc[:, order], max_rows=max_rows)
    assert other.columns == tuple(schema.columns[position] for position in order)
    assert torch.equal(permuted, values[:, order])


@pytest.mark.parametrize("unit, shift", [(1e-200, 0), (1e200, 0), (2.54, 0), (1, 1e9)])
def test_units_and_shifts(table, unit, shift):
    moved = table.assign(change=table.change * unit + shift)
    schema, values = read_table(moved)
    torch.testing.assert_close(values, read_table(table)[1], atol=1e-6, rtol=0)
    np.testing.assert_allclose(schema.decode(values).change, moved.change, rtol=1e-12)


@pytest.mark.parametrize(
    "header",
    [
        pd.RangeIndex(5),
        pd.RangeIndex(10, 0, -2),
        pd.Index(["größe", "体重", "a $b$", "<i>", 'it\'s "so"'], name="variable"),
        pd.Index([3, "3", 2.5, True, ("a", 1)], tupleize_cols=False),
        pd.Index(["2000", "2010", "2005", "1995", "1990"], dtype=object),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1), ("b", 2), ("c", 1)], names=["group", None]),
    ],
)
def test_labels_survive_json(table, header):
    table = table.astype({"age": float}).set_axis(header, axis=1)
    schema, values = read_table(table)
    loaded = schema_from_json(schema_to_json(schema))
    assert loaded == schema
    assert [type(label) for label in loaded.labels] == [type(label) for label in header.tolist()]
    pd.testing.assert_frame_equal(loaded.decode(values, like=table.iloc[:, ::-1]), table, check_exact=True)


def test_json_is_standard_and_checked(schema):
    json.loads(schema_to_json(schema), parse_constant=pytest.fail)
    for text in ["", "[]", '{"columns": [{"name": 1}]}']:
        with pytest.raises(ValueError, match="not the JSON"):
            schema_from_json(text)


def test_arrays(table):
    array = table[["bmi", "change"]].to_numpy()
    schema, values = read_table(array)
    assert schema.labels == [0, 1] and isinstance(schema.decode(values).columns, pd.RangeIndex)
    for same in [array.tolist(), torch.tensor(array)]:
        assert torch.equal(read_table(same)[1], values)
    assert torch.equal(read_table(table.to_numpy())[1], read_table(table)[1])


@pytest.mark.parametrize("label", [pd.Timestamp("2024-01-01"), float("nan"), b"age"])
def test_unsupported_labels(table, label):
    with pytest.raises(TypeError, match="rename"):
        read_table(table.set_axis(pd.Index([label, *"abcd"], dtype=object), axis=1))


def test_duplicate_labels(table):
    with pytest.raises(ValueError, match="duplicate labels: 'a', 'b'"):
        read_table(table.set_axis(list("abcab"), axis=1))


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype(object),
        lambda table: table.assign(bmi=[Decimal(str(value)) for value in table.bmi]),
        lambda table: table.astype({"change": pd.SparseDtype(float), "age": "uint8", "ward": "category"}),
    ],
)
def test_other_dtypes(table, convert):
    other = convert(table)
    schema, values = read_table(other)
    assert torch.equal(values, read_table(table)[1]) and torch.equal(schema.encode(other)[0], values)
    decoded = schema_from_json(schema_to_json(schema)).decode(values)
    pd.testing.assert_frame_equal(decoded[["smoker", "ward"]], other[["smoker", "ward"]])


def test_arrow_dictionaries_decimals_and_dates(table):
    arrow = pytest.importorskip("pyarrow")
    ward = pd.arrays.ArrowExtensionArray(arrow.array(table.ward.tolist()).dictionary_encode())
    bmi = pd.arrays.ArrowExtensionArray(arrow.array([Decimal(str(value)) for value in table.bmi]))
    other = table.assign(ward=ward, bmi=bmi)
    schema, values = read_table(other)
    torch.testing.assert_close(values, read_table(table)[1])
    torch.testing.assert_close(schema.encode(other)[0], values)
    with pytest.raises(ValueError, match="Dates or times in 'day'"):
        read_table(
            table.assign(day=pd.arrays.ArrowExtensionArray(arrow.array(pd.date_range("2024", periods=300).date)))
        )


def test_constant_columns(table):
    with pytest.warns(TableWarning, match="'year', 'site'") as caught:
        schema, values = read_table(table.assign(year=2024, site="north"))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert schema.varying == [0, 1, 2, 3, 4] and not values[:, 5:].any()
    assert schema.decode(values).iloc[7, 5:].tolist() == [2024, "north"]
    assert schema.interventions({"year": 2024}, 2)[5](torch.zeros(2)).tolist() == [0, 0]
    with pytest.raises(ValueError, match="'year'.*constant at 2024"):
        schema.interventions({"year": 2025}, 2)


@pytest.mark.parametrize(
    "derive, named",
    [
        (lambda table: table.bmi, "'bmi', 'new'"),
        (lambda table: table.change * 1e-30, "'change', 'new'"),
        (lambda table: table.change + 1e9, "'change', 'new'"),
        (lambda table: table.age + table.bmi / 3 - 1e-6 * table.change, "'age', 'bmi', 'change', 'new'"),
        (lambda table: ~table.smoker, "'smoker', 'new'"),
        (lambda table: table.ward.map({"west": "b", "east": "c", "Süd": "a"}), "'ward', 'new'"),
        (lambda table: table.ward == "east", "'ward', 'new'"),
    ],
)
def test_derived_columns(table, derive, named):
    with pytest.raises(ValueError, match=rf"exactly: \[{named}\]\."):
        read_table(table.assign(new=derive(table)))


def test_all_groups_are_reported_on_a_long_table():
    rng = np.random.default_rng(0)
    table = pd.get_dummies(pd.Series(rng.choice(list("abc"), 50_000)))
    table = table.assign(x=rng.normal(size=50_000), y=rng.normal(size=50_000), rare=np.arange(50_000) == 7)
    with pytest.raises(ValueError, match=r"exactly: \['a', 'b', 'c'\]; \['x', 'twice'\]\."):
        read_table(table.assign(twice=2 * table.x))


def test_scores_that_add_up():
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(200, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="'a', 'b', 'total'"):
        read_table(table.assign(total=table.a + table.b), column_types=dict.fromkeys(["a", "b", "total"], "discrete"))


@pytest.mark.parametrize("seed", range(3))
def test_deep_linear_tables_are_accepted(seed):
    rng = np.random.default_rng(seed)
    noise = rng.laplace(size=(1000, 30))
    values = noise.copy()
    for effect in range(1, 30):
        values[:, effect] += rng.choice([-2.5, 2.5]) * values[:, effect - 1]
    assert noise[:, -1].std() / values[:, -1].std() < 1e-11
    assert read_table(values)[1].shape == (1000, 30)
    with pytest.raises(ValueError, match=r"exactly: \[3, 30\]\."):
        read_table(np.column_stack([values, 3 * values[:, 3]]))


def test_variation_by_rounding_alone(table):
    with pytest.raises(ValueError, match="'share' differ only by float64 rounding"):
        read_table(table.assign(share=np.where(table.smoker, 0.1 + 0.2, 0.3)))


def test_counters(table):
    rng = np.random.default_rng(1)
    counted = table.assign(row=range(300), time=1.7e9 + rng.random(300).cumsum(), id=rng.permutation(300) + 1000)
    with pytest.warns(TableWarning, match=r"drop\(columns=\['row', 'time', 'id'\]\)"):
        read_table(counted)
    assert column(table.sort_values("change"), "change", column_types={"change": "continuous"}).kind == "continuous"


@pytest.mark.parametrize(
    "cells, problem",
    [
        (pd.date_range("2024-01-01", periods=300), "Dates or times"),
        (pd.date_range("2024-01-01", periods=300, tz="UTC"), "Dates or times"),
        (pd.period_range("2024-01", periods=300, freq="M"), "Dates or times"),
        (["01/02/2024", "02/02/2024"] * 150, "Dates or times"),
        (pd.to_timedelta(range(300), "s"), "Durations"),
        ([f"P{number}" for number in range(300)], "Ids or free text"),
        ([f"felt unwell on day {number % 60}" for number in range(300)], "Ids or free text"),
        ([np.inf] + [1.0] * 299, "Infinity"),
        (np.nan, "No values"),
        (None, "No values"),
        ([[1]] * 300, "not numbers, text or truth values"),
        (np.arange(300) * 1j, "not numbers, text or truth values"),
    ],
)
def test_unusable_columns_are_all_named(table, cells, problem):
    with pytest.raises(ValueError, match=f"{problem} in 'one'.*, 'two'"):
        read_table(table.assign(one=cells, two=cells))


@pytest.mark.parametrize("backend", [None, "numpy_nullable", "pyarrow"])
def test_missing_cells(table, backend):
    table = table.astype({"smoker": object})
    table.loc[[1, 2], "bmi"], table.loc[2, "ward"], table.loc[3, "smoker"] = np.nan, None, None
    table = table.convert_dtypes(dtype_backend=backend) if backend else table
    counts = r"3 of 300 rows have missing cells \('bmi': 2, 'smoker': 1, 'ward': 1\)"
    with pytest.warns(TableWarning, match=counts):
        assert torch.equal(read_table(table)[1], read_table(table.dropna())[1])
    with pytest.raises(ValueError, match=counts):
        read_table(table, missing="error")
    with pytest.raises(ValueError, match="at least 30.*'change': 280"):
        read_table(table.assign(change=table.change.head(20)))


@pytest.mark.parametrize(
    "cells, shown, option",
    [
        (["1,5", "2"], "'1,5'", "decimal=','"),
        (["1,200", "950"], "'1,200'", "thousands=','"),
        (["1.200,5", "950"], "'1.200,5'", "decimal=',', thousands='.'"),
        (["1 200,5", "950"], "'1 200,5'", "decimal=',', thousands=' '"),
        (["1.200.000", "950"], "'1.200.000'", "thousands='.'"),
        (["$5", "$7"], "'$5'", "converters"),
        (["5%", "7%"], "'5%'", "converters"),
        ([f"{number} kg" for number in range(20)], "'0 kg'", "converters"),
        (["0", "1", "?"], "'?'", "na_values"),
        (["0", "1"], "'0'", "pd.to_numeric"),
    ],
)
def test_numbers_held_as_text(table, cells, shown, option):
    with pytest.raises(ValueError, match="Numbers held as text in 'dose'") as error:
        read_table(table.assign(dose=cells * (300 // len(cells))))
    assert shown in str(error.value) and option in str(error.value)


@pytest.mark.parametrize(
    "write, option",
    [
        (lambda table: table.to_csv(index=False, sep=";"), "sep=';'"),
        (lambda table: table.to_csv(index=False, sep=";", decimal=","), "decimal=','"),
        (lambda table: table.to_csv(index=False, sep="\t"), r"sep='\t'"),
        (lambda table: table.to_csv(index=False, sep="\t", decimal=","), r"sep='\t'"),
        (lambda table: table.to_csv(index=False, sep=" "), r"sep=r'\s+'"),
        (lambda table: table.to_csv(), "index_col=0"),
        (lambda table: table.to_csv(index=False, header=False), "header=None"),
        (lambda table: "Clinic visits\n" + table.to_csv(index=False), "skiprows=1"),
        (lambda table: "Clinic visits,,,,\n" + table.to_csv(index=False), "skiprows="),
        (lambda table: "sep=,\n" + table.to_csv(index=False), "skiprows=1"),
        (lambda table: table.to_csv(index=False).replace("\n", ",\n"), "usecols="),
        (lambda table: table.to_csv(index=False).replace("\n", ",\n").replace(",\n", "\n", 1), "index_col=False"),
        (lambda table: table.to_csv(index=False).replace("\n", "\nyears,kg/m2,cm,,\n", 1), "skiprows=[1]"),
        (lambda table: table.to_csv(index=False) + "Total,,,,\n", "skipfooter="),
        (lambda table: table.to_csv(index=False) * 2, "header is among the rows"),
    ],
)
def test_misread_files(table, write, option):
    with pytest.raises(ValueError) as error:
        read_table(pd.read_csv(io.StringIO(write(table).replace("\r", ""))))
    assert option in str(error.value)


def test_a_late_odd_cell_is_shown():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12_000, 2))).astype({0: str})
    table.loc[11_000, 0] = "#DIV/0!"
    with pytest.raises(ValueError, match="'#DIV/0!'.*na_values"):
        read_table(table)


@pytest.mark.parametrize(
    "make, levels, ordered",
    [
        (lambda codes: codes % 2, (0, 1), True),
        (lambda codes: np.float32(0.5) * (codes % 2).astype("float32"), (0.0, 0.5), True),
        (lambda codes: 2**60 + codes % 2, (2**60, 2**60 + 1), True),
        (lambda codes: codes == 0, (False, True), True),
        (lambda codes: np.array(["18-25", "26-40", "41-65"])[codes], ("18-25", "26-40", "41-65"), False),
        (
            lambda codes: pd.Categorical.from_codes(codes, ["low", "mid", "high", "top"], True),
            ("low", "mid", "high"),
            True,
        ),
        (lambda codes: pd.Categorical.from_codes(codes, ["3", "1", "2"]), ("3", "1", "2"), False),
        (
            lambda codes: pd.cut(codes, [-np.inf, 0.5, np.inf]),
            (pd.Interval(-np.inf, 0.5), pd.Interval(0.5, np.inf)),
            True,
        ),
    ],
)
def test_discrete_columns_keep_their_levels(table, make, levels, ordered):
    table["new"] = make(np.random.default_rng(1).integers(3, size=300))
    schema, values = read_table(table)
    loaded = schema_from_json(schema_to_json(schema))
    assert (loaded.columns[5].kind, loaded.columns[5].levels, loaded.columns[5].ordered) == (
        "discrete",
        levels,
        ordered,
    )
    pd.testing.assert_series_equal(loaded.decode(values).new, table.new, check_exact=True)
    for code in [-1, 0.5, len(levels), np.nan]:
        with pytest.raises(ValueError, match="'new'"):
            loaded.columns[5].decode(torch.tensor([code]))


def test_column_types(table):
    table["score"] = np.random.default_rng(1).integers(1, 6, 300)
    assert column(table, "score").kind == "continuous"
    assert column(table, "score", column_types={"score": "discrete"}).levels == (1, 2, 3, 4, 5)
    assert column(table.astype({"score": str}), "score", column_types={"score": "discrete"}).levels == tuple("12345")
    assert column(table, "smoker", column_types={"smoker": "continuous"}).kind == "continuous"


def test_doubtful_levels(table):
    table.loc[:5, "ward"] = "East "
    with pytest.warns(TableWarning, match="'ward' has 'East ', 'east'"):
        read_table(table)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"column_types": {"BMI": "discrete"}}, "`column_types`.*did you mean 'bmi'"),
        ({"column_types": {"bmi": "ordinal"}}, "column_types.*'ordinal'"),
        ({"column_types": {"change": "discrete"}}, f"at most {MAX_LEVELS} levels, but 'change'"),
        ({"column_types": {"ward": "continuous"}}, "declared continuous in 'ward'"),
        ({"column_types": ["ward"]}, "`column_types` must be a dict"),
        ({"bounds": {"change": (0, None)}}, "`bounds`: 'change' has -"),
        ({"bounds": {"bmi": (50, 10)}}, r"bounds\['bmi'\]"),
        ({"bounds": {"bmi": 0}}, r"bounds\['bmi'\]"),
        ({"bounds": {"ward": (0, 1)}}, "discrete 'ward'"),
        ({"missing": "fill"}, "`missing`"),
        ({"outliers": None}, "`outliers`"),
        ({"max_rows": 10}, "`max_rows`.*at least 30"),
        ({"random_state": 0.5}, "`random_state`"),
    ],
)
def test_bad_options(table, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_table(table, **options)


def test_bounds(table):
    skewed = table.assign(bmi=np.exp(table.change))
    schema = read_table(skewed)[0]
    assert [column.lower for column in schema.columns[:3]] == [-np.inf, 0, -np.inf]
    assert column(skewed, "bmi", bounds={"bmi": (None, None)}).lower == -np.inf
    assert column(table.assign(age=table.age - table.age.min()), "age").lower == 0
    assert column(table.assign(age=table.age - table.age.min() - 1), "age").lower == -np.inf
    with pytest.warns(TableWarning, match="'bmi'.*modelled as positive"):
        schema.interventions({"bmi": -1}, 2)
    with pytest.warns(TableWarning, match="'bmi'.*modelled as positive"):
        schema.encode(table.assign(bmi=-1.0))

    for lower in np.linspace(0.1, 10, 12):
        bmi = column(table, "bmi", bounds={"bmi": (lower, 10 * lower + 40)})
        low, high = bmi.decode(torch.tensor(bmi.encoded_bounds, dtype=torch.float64))
        assert bmi.lower <= low < high <= bmi.upper
    declared, _ = read_table(table, bounds={"bmi": (10, 60)})
    with pytest.raises(ValueError, match="'bmi'.*declared bounds"):
        intervene(declared, table, {"bmi": lambda bmi: bmi + 100})


@pytest.mark.parametrize("unit", [1e-9, 1, -1e9])
@pytest.mark.parametrize("value", [35, -1e6, 1e300 / 1e9])
def test_one_wild_outlier(table, value, unit):
    spoiled = table.copy()
    spoiled.loc[17, "change"] = value
    spoiled["change"] *= unit
    with pytest.warns(TableWarning, match="'change' is .* in row 17"):
        kept = read_whole(spoiled)
    with pytest.warns(TableWarning, match="Left out 1 rows"):
        schema, values = read_table(spoiled, outliers="drop")
    clean_schema, clean_values = read_table(spoiled.drop(17))
    assert schema == clean_schema and torch.equal(values, clean_values)
    assert len(kept.values) == 300 and kept.schema.columns[2] == clean_schema.columns[2]
    assert torch.equal(kept.learned[:, 2], clean_values[:, 2])


@pytest.mark.parametrize("rows", [100, 5000])
def test_heavy_tails_are_kept(rows):
    rng = np.random.default_rng(0)
    shape = (rows, 8)
    zeros = rng.random(shape) < 0.1
    table = np.hstack([rng.lognormal(0, 2, shape), rng.standard_t(3, shape), zeros * rng.lognormal(5, 1, shape)])
    assert len(read_table(table)[1]) == rows


@pytest.mark.parametrize(
    "cut, message",
    [
        (lambda table: table[["bmi"]], "at least 2 columns"),
        (lambda table: table.bmi, "at least 2 columns"),
        (lambda table: table.bmi.to_numpy(), "at least 2 columns"),
        (lambda table: pd.DataFrame(), "at least 2 columns"),
        (lambda table: table[["bmi"]].assign(year=1), "At least 2 columns must vary"),
        (lambda table: table.head(0), "0 usable rows, and at least 30"),
        (lambda table: table.head(29), "29 usable rows, and at least 30"),
        (lambda table: np.random.default_rng(0).normal(size=(80, 40)), "at least 90"),
        (lambda table: "visits.csv", "DataFrame"),
    ],
)
def test_too_little(table, cut, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_table(cut(table))


def test_column_limit():
    values = np.random.default_rng(0).normal(size=(450, MAX_COLUMNS + 1))
    with pytest.raises(ValueError, match=f"limit is {MAX_COLUMNS}"):
        read_table(values)
    values[:, 200:] = 1
    with pytest.warns(TableWarning, match="never change"):
        assert len(read_table(values)[0].varying) == 200


def test_a_million_rows():
    table = pd.DataFrame(np.random.default_rng(0).random((1_000_000, 12)) + 1)
    table.iloc[-1, 0] = -0.5
    table["rare"] = np.arange(len(table)) == 123_456
    tracemalloc.start()
    schema, values = read_table(table, max_rows=20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.memory_usage().sum()
    assert values.shape == (20_000, 13) and values[:, 12].sum() == 1
    assert schema.columns[0].seen[0] == -0.5 and schema.columns[0].lower == -np.inf


def test_subsample_is_seeded(table):
    first, again, other = (read_table(table, max_rows=100, random_state=seed)[1] for seed in (1, 1, 2))
    assert len(first.unique(dim=0)) == 100 and torch.equal(first, again) and not torch.equal(first, other)


def test_query_rows_are_matched_by_label(table, schema):
    expected = read_table(table)[1]
    values, index = schema.encode(table.iloc[10:20, ::-1].assign(note="spare"))
    assert torch.equal(values, expected[10:20]) and index.tolist() == list(range(10, 20))
    for row, label in [(table.loc[5].iloc[::-1], 5), (table.to_numpy()[5], 0), (table.loc[5].tolist(), 0)]:
        values, index = schema.encode(row)
        assert torch.equal(values, expected[5:6]) and index.tolist() == [label]


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda rows: rows.drop(columns=["bmi", "ward"]), "lacks 'bmi', 'ward'"),
        (lambda rows: rows.assign(bmi=np.nan), "'bmi'.*missing"),
        (lambda rows: rows.assign(bmi=np.inf), "'bmi'.*infinite"),
        (lambda rows: rows.assign(bmi="25"), "'bmi'.*numbers"),
        (lambda rows: rows.assign(ward="north"), "'ward'.*unseen level 'north'"),
        (lambda rows: pd.concat([rows, rows.bmi], axis=1), "more than one column labelled 'bmi'"),
        (lambda rows: rows.head(0), "empty"),
        (lambda rows: np.ones((3, 4)), "needs 5 values"),
    ],
)
def test_bad_query_rows(table, schema, spoil, message):
    with pytest.raises((ValueError, TypeError), match=message):
        schema.encode(spoil(table))


def test_do_values_come_back_exactly(table, schema):
    assert (schema.decode(schema.encode(table)[0]).change != table.change).any()
    wanted = table.change.to_numpy()[::-1] / 3
    answer = intervene(schema, table, {"change": wanted, "bmi": 25.0, "ward": "east", "smoker": lambda smoker: ~smoker})
    expected = table.astype({"age": float}).assign(change=wanted, bmi=25.0, ward="east", smoker=~table.smoker)
    pd.testing.assert_frame_equal(answer, expected, check_exact=True)
    assert intervene(schema, table, {"change": lambda change: change / 7}).change.equals(table.change / 7)
    assert intervene(schema, table, {"change": lambda change: 0.1}).change.eq(0.1).all()


def test_do_aligns_a_series(table, schema):
    rows = table.iloc[[5, 3, 3, 9]]
    assert intervene(schema, rows, {"bmi": table.bmi + 0.5}).bmi.equals(rows.bmi + 0.5)
    assert intervene(schema, rows, {"bmi": rows.bmi + 0.5}).bmi.equals(rows.bmi + 0.5)
    with pytest.raises(ValueError, match="'bmi'.*cannot be aligned"):
        intervene(schema, rows, {"bmi": rows.bmi.reset_index(drop=True)})


@pytest.mark.parametrize(
    "do, message",
    [
        ({"BMI": 25}, "`do`.*did you mean 'bmi'"),
        ({"bmi": np.nan}, "'bmi'.*NaN"),
        ({"bmi": None}, "'bmi'.*missing"),
        ({"bmi": np.inf}, "'bmi'.*infinite"),
        ({"bmi": "25"}, "'bmi'.*numbers"),
        ({"bmi": [25, 26]}, "'bmi'.*2 values for 300 rows"),
        ({"bmi": np.ones((300, 2))}, "'bmi'.*one value per row"),
        ({"ward": "north"}, "'ward'.*unseen level 'north'"),
        ({"smoker": 0.5}, "'smoker'.*unseen level 0.5"),
        ({"bmi": lambda bmi: bmi * np.nan}, "'bmi'.*NaN"),
        ({"bmi": lambda bmi: bmi.to_numpy()[:2]}, "'bmi'.*2 values"),
        ({"bmi": lambda bmi: min(bmi, 25)}, "np.minimum"),
        ({"ward": lambda ward: ward.str.upper()}, "'ward'.*unseen level"),
        ([("bmi", 25)], "`do` must be a dict"),
    ],
)
def test_bad_do(table, schema, do, message):
    with pytest.raises((ValueError, TypeError), match=message):
        intervene(schema, table, do)


def test_do_far_outside_warns_once(schema):
    function = schema.interventions({"age": lambda age: age + 100}, 2)[0]
    with pytest.warns(TableWarning, match="'age'.*range seen, 20 to 79") as caught:
        results = [function(torch.zeros(2)) for _ in range(3)]
    assert len(caught) == 1 and caught[0].filename == __file__
    torch.testing.assert_close(results[2], torch.full((2,), 100 / schema.columns[0].scale))
    assert schema.interventions({"age": 82}, 2)


@pytest.mark.skipif(not datasets.available("light_tunnel"), reason="the light-tunnel file is not in FIP_DATA_HOME")
def test_raw_light_tunnel():
    table = datasets.load_light_tunnel(raw=True).table
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        schema, values = read_table(table)
    constants, counters = (str(warning.message) for warning in caught)
    assert "22 of 46 columns" in constants and "'config'" in constants
    assert "table.drop(columns=['timestamp', 'counter'])" in counters
    assert values.shape == (10_000, 46) and len(schema.varying) == 24


@pytest.mark.skipif(not datasets.available("sachs"), reason="the Sachs file is not in FIP_DATA_HOME")
@pytest.mark.parametrize("observational", [True, False])
def test_sachs_keeps_its_tails(observational):
    table = datasets.load_sachs(observational=observational).table
    schema, values = read_table(table)
    assert len(values) == len(table) and all(column.lower == 0 for column in schema.columns)
