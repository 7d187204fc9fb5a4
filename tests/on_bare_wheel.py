"""Fit a polars frame with only the wheel and polars installed. `make test-wheel` runs this."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars

import fip_nb

assert Path(fip_nb.__file__).is_relative_to(sys.prefix), "This is the checkout, not the wheel."
assert not any(map(find_spec, ["pyarrow", "nbdev", "fastcore"])), "Development packages are installed."
assert fip_nb.__doc__

rng = np.random.default_rng(0)
ward = rng.choice(["east", "west"], 2000)
treated = rng.random(2000) < np.where(ward == "east", 0.3, 0.7)
days = 2 * treated + 3 * (ward == "west") + rng.normal(size=2000)
table = polars.DataFrame({"ward": ward, "treated": treated, "days": days})

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "model.fip"
    fip_nb.FiP(progress=False).fit(table, order=table.columns).save(path)
    model = fip_nb.FiP.load(path, table=table)
question = "days", {"treated": True}, {"treated": False}
np.testing.assert_allclose(model.effect(*question, rows=table).effect, 2, atol=0.2)
np.testing.assert_allclose(model.row_effects(*question, rows=table).mean(), 2, atol=0.2)
print(f"fip_nb {fip_nb.__version__} fits a polars frame without pyarrow.")
