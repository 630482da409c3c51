"""Every kind of frame against least squares by NumPy."""

import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from orthoscore import InputError, Model

MODEL = Model("least_squares")
BIND = {"x": [1, "size", "count", "flag", "group"]}
NAMES = ["b[1]", "b[size]", "b[count]", "b[flag]", "b[group=b]", "b[group=c]"]


def lists(n=60):
    rng = np.random.default_rng(1)
    columns = {
        "y": rng.normal(size=n).tolist(),
        "size": rng.normal(size=n).astype(np.float32).tolist(),
        "count": rng.integers(9, size=n).tolist(),
        "flag": (rng.random(n) < 0.5).tolist(),
        "group": ["c", "b", "a"] * (n // 3),
    }
    for row, values in enumerate(columns.values()):
        values[3 + 2 * row] = None
    return columns


def expected():
    y, *x, group = zip(*(row for row in zip(*lists().values()) if None not in row))
    design = [np.ones(len(y)), *x, np.array(group) == "b", np.array(group) == "c"]
    return np.linalg.lstsq(np.array(design, dtype=float).T, y, rcond=None)[0]


def chunked(columns):
    table = pa.table(columns)
    return pa.concat_tables([table.slice(0, 7), table.slice(7)])


def masked(columns):
    def column(values):
        filled = [values[0] if value is None else value for value in values]
        return np.ma.array(filled, mask=[value is None for value in values])

    return {name: column(values) for name, values in columns.items()}


def decimals(columns):
    return columns | {
        "count": [None if k is None else decimal.Decimal(k) for k in columns["count"]]
    }


KINDS = {
    "lists": dict,
    "masked arrays": masked,
    "pandas": pd.DataFrame,
    "pandas objects": lambda own: pd.DataFrame(own, dtype=object),
    "pandas nullable": lambda own: pd.DataFrame(own).convert_dtypes(),
    "pandas arrow": lambda own: chunked(own).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda own: pd.DataFrame(own).astype({"group": "category", "size": "f4"}),
    "pandas index": lambda own: pd.DataFrame(own).set_index(["group", "count"]),
    "pandas decimals": lambda own: pd.DataFrame(decimals(own)),
    "series": lambda own: dict(pd.DataFrame(own).items()),
    "records": lambda own: pd.DataFrame(own).to_records(),
    "polars": pl.DataFrame,
    "polars chunks": lambda own: pl.from_arrow(chunked(own), rechunk=False),
    "polars categorical": lambda own: pl.DataFrame(own).cast({"group": pl.Categorical}),
    "polars decimals": lambda own: pl.DataFrame(decimals(own)),
    "arrow": chunked,
    "arrow batch": pa.record_batch,
    "arrow decimals": lambda own: pa.table(decimals(own)),
    "arrow views": lambda own: pa.table(own | {"group": pa.array(own["group"], pa.string_view())}),
    "arrow dictionary": lambda own: pa.table(
        own | {"group": pa.array(own["group"]).dictionary_encode()}
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_frame_gives_the_same_fit(kind):
    fit = MODEL.fit(KINDS[kind](lists()), bind=BIND)
    assert (fit.nobs, fit.dropped, list(fit.params.index)) == (55, 5, NAMES)
    np.testing.assert_allclose(fit.params, expected(), rtol=1e-10)


def test_declared_categories_keep_their_order_and_their_spelling():
    order, values = ["none", "SA", "NA", "EU"], ["EU", "NA", "SA"] * 4
    y = [1.0, 2, 4, 1, 2, 4, 2, 3, 5, 2, 3, 5]
    categorical = pd.Categorical(values, order, ordered=True)
    for region in (categorical, pl.Series(values, dtype=pl.Enum(order)), pa.array(categorical)):
        fit = MODEL.fit({"y": y, "region": region}, bind={"x": "1,region"})
        wanted = {"b[1]": 4.5, "b[region=NA]": -2, "b[region=EU]": -3}
        assert fit.params.to_dict() == pytest.approx(wanted)


def test_categories_that_are_numbers_are_still_categories():
    data = {"y": [1.0, 2, 4, 2, 3, 5], "dose": pd.Categorical([1.0, 2.0, 10.0] * 2)}
    names = MODEL.fit(data, bind={"x": "1,dose"}).params.index
    assert list(names) == ["b[1]", "b[dose=2]", "b[dose=10]"]


@pytest.mark.parametrize("kind", [np.array, pd.array, pl.Series, pa.array])
def test_long_identifiers_stay_apart(kind):
    data = {"y": [1.0, 2, 2, 3], "id": kind([2**60, 2**60 + 1] * 2)}
    fit = MODEL.fit(data, bind={"x": "1,factor(id)"})
    assert fit.params[f"b[id={2**60 + 1}]"] == pytest.approx(1)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_dates_are_labels_and_lists_are_refused_only_if_used(kind):
    days = [datetime.date(2020, 1, day) for day in (9, 10)] * 2
    data = kind({"y": [1.0, 2, 2, 3], "day": days, "bag": [[1], [2, 3], [], [4]]})
    assert MODEL.fit(data, bind={"x": "1,factor(day)"}).params[
        "b[day=2020-01-10]"
    ] == pytest.approx(1)
    with pytest.raises(InputError, match="column `bag`"):
        MODEL.fit(data, bind={"x": "1,bag"})


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_timestamps_give_the_order_in_time(kind):
    days = np.random.default_rng(4).permutation(30).tolist()
    stamps = [np.datetime64("2020-01-01T00", "us").item() + datetime.timedelta(k / 2) for k in days]
    data = kind({"y": np.sin(days), "day": days, "stamp": stamps})
    fits = [MODEL.fit(data, bind={"x": 1}, vcov="newey-west", time=own) for own in ("day", "stamp")]
    assert fits[0].parameters == fits[1].parameters


def test_only_the_columns_in_use_are_converted():
    class Trap:
        def __len__(self):
            return 3

        def __array__(self, *_, **__):
            raise KeyError("converted")

    data = {"y": [1.0, 2, 6], "trap": Trap()}
    assert MODEL.fit(data, bind={"x": 1}).params.iloc[0] == pytest.approx(3)
    with pytest.raises(KeyError, match="converted"):
        MODEL.fit(data, bind={"x": "trap"})


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_floats_are_not_copied(kind):
    from orthoscore._table import as_table

    values = np.random.default_rng(2).normal(size=(2, 100_000))
    data = kind({"y": values[0], "x1": values[1]})
    assert np.shares_memory(as_table(data).fetch([0])[0], np.asarray(data["y"]))
    MODEL.fit(data)
    tracemalloc.start()
    MODEL.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values[0].nbytes / 4


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, np.array, lambda x: x.astype(">f8"), pd.DataFrame]
)
def test_a_matrix_is_a_vector_name(layout):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(10_001, 3)), rng.normal(size=10_001)
    wanted = np.linalg.lstsq(x, y, rcond=None)[0]
    for fit in (
        MODEL.fit({"y": y, "x": layout(x)}),
        MODEL.fit({"y": y, "w": layout(x)}, bind={"x": "w"}),
        MODEL.fit({"x1": y}, bind={"y": y, "x": layout(x)}),
    ):
        np.testing.assert_allclose(fit.params, wanted, rtol=1e-10)


def test_a_listed_column_may_have_any_name():
    data = pd.DataFrame({"y": [1.0, 3, 5, 7.0], "a, b (cm)": [0, 1, 2, 3], "1": [9, 0, 9, 1]})
    fit = MODEL.fit(data, bind={"x": [1, "a, b (cm)"]})
    assert fit.params.to_dict() == pytest.approx({"b[1]": 1, "b[a, b (cm)]": 2})


def test_arrays_stand_for_columns(frame):
    model = Model("average_treatment_effect")
    frame = frame.assign(e=0.5 + 0.1 * np.tanh(frame.x1), a=frame.x3 + 1)
    named = model.fit(frame, given="e=e,mu(1,x)=a,mu(0,x)=x3")
    given = {"e": frame.e.tolist(), "mu(1, x)": frame.a, "mu(0, x)": frame[["x3"]].to_numpy()}
    assert model.fit(frame, given=given).parameters == named.parameters
    by_array = model.fit(frame, fold_column=frame.fold.to_numpy(), learner="linear")
    assert by_array.parameters == model.fit(frame, fold_column="fold", learner="linear").parameters
    with pytest.raises(InputError, match="index"):
        model.fit(frame, given=given | {"e": frame.e[::-1]})


@pytest.mark.parametrize(
    ("data", "kind", "cause"),
    [
        ({"y": [1, 2, 3], "x": [1, 2]}, InputError, "`x` has 2 rows, but `y` has 3"),
        ({"y": [1, 2, 3], "x": 1}, InputError, "`x` is one value"),
        ({"y": [1, np.inf, 3], "x": [1, 2, 4]}, InputError, "row 2: `inf`"),
        ({"y": [1, "two", 3], "x": [1, 2, 4]}, InputError, "row 2: `two`"),
        ({"y": [1j, 2, 3], "x": [1, 2, 4]}, InputError, "not a number"),
        ({"y": np.ones((3, 2, 2)), "x": [1, 2, 4]}, InputError, "3 dimensions"),
        ({"y": [], "x": []}, InputError, "no rows"),
        ({}, InputError, "no column `y`"),
        (pd.DataFrame([[1, 2, 3]] * 4, columns=["y", "x", "x"]), InputError, "`x"),
        (pl.LazyFrame({"y": [1]}), TypeError, "collect"),
        (np.ones((3, 2)), TypeError, "not ndarray"),
        (None, TypeError, "not NoneType"),
        ("absent.csv", InputError, "absent.csv"),
    ],
)
def test_bad_data_is_named(data, kind, cause):
    with pytest.raises(kind, match=cause):
        MODEL.fit(data)
