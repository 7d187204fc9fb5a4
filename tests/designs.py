"""Small studies of each design, for the explorer and the report. Each gives a table and `fit`'s options."""

import numpy as np
import pandas as pd

from fip_nb import Knowledge


def instrument(strength=1.0, n=1500):
    """A year of school adds 1 to the wage. Hidden ability makes it seem more."""
    ability, near, age, a, b = np.random.default_rng(0).normal(size=(5, n))
    school = strength * near + 0.5 * age + ability + a
    table = pd.DataFrame({"near": near, "age": age, "school": school, "wage": school + age + 2 * ability + b})
    knowledge = Knowledge(required=[("near", "school")], forbidden=[("near", "wage")], confounded=[("school", "wage")])
    return table, {"order": list(table), "knowledge": knowledge}


def front_door(n=1500):
    """Smoking adds 1 to the damage, all through tar."""
    gene, a, b, c = np.random.default_rng(0).normal(size=(4, n))
    table = pd.DataFrame({"smoking": gene + a, "tar": gene + a + b, "damage": 3 * gene + a + b + c})
    knowledge = Knowledge(forbidden=[("smoking", "damage")], confounded=[("smoking", "damage")])
    return table, {"order": list(table), "knowledge": knowledge}


def panel(is_staggered=True, drift=0.0, units=60, periods=10):
    """A law adds 1 to the jobs. It stays once it has started, or else comes and goes. Early states may `drift` up."""
    rng = np.random.default_rng(0)
    state, year = np.divmod(np.arange(units * periods), periods)
    trait = rng.normal(size=units)[state]
    start = np.select([trait > 0.6, trait > -0.3], [4, 7], np.inf)
    table = pd.DataFrame({"state": [f"state-{number}" for number in state], "year": 2000 + year})
    table["coast"] = state % 2 == 0
    table["prices"] = trait + rng.normal(size=len(table))
    table["law"] = 1 * (year >= start if is_staggered else trait + rng.normal(size=len(table)) > 0)
    table["jobs"] = table.law + 0.5 * table.prices + 2 * trait + (0.2 + drift * (start == 4)) * year
    table["jobs"] += 0.5 * rng.normal(size=len(table))
    return table, {"unit": "state", "time": "year", "order": ["coast", "prices", "law", "jobs"]}


def series(n=500):
    """A unit of ads adds 1 to the same day's sales, and each follows its own past."""
    x = np.random.default_rng(0).uniform(-1, 1, (n, 2))
    for day in range(1, n):
        x[day] += 0.5 * x[day - 1]
        x[day, 1] += x[day, 0]
    return pd.DataFrame(x, columns=["ads", "sales"]).assign(day=range(n)), {"time": "day", "order": ["ads", "sales"]}


def classes(is_declared=True):
    """Whole classes got a tutor, who adds 1 to the score."""
    rng = np.random.default_rng(0)
    room = np.arange(600) // 15
    table = pd.DataFrame({"room": 100 + rng.permutation(40)[room], "prior": rng.normal(size=600), "tutor": room % 2})
    table["score"] = table.tutor + table.prior + rng.normal(size=40)[room] + rng.normal(size=600)
    options = {"cluster": "room", "order": list(table)[1:]} if is_declared else {"order": list(table)}
    return table.sample(frac=1, random_state=0), options


def follow_up(n=800):
    """A drug halves the hazard."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(60, 10, n)})
    table["drug"] = 1 * (rng.random(n) < 1 / (1 + np.exp((60 - table.age) / 15)))
    death = rng.exponential(300 * np.exp((60 - table.age) / 25) * (1 + table.drug))
    loss = rng.uniform(100, 900, n)
    table = table.assign(days=np.minimum(death, loss), died=death < loss)
    return table, {"censored": {"days": "died"}, "order": ["age", "drug", "days"]}
