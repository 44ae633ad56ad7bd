"""A project on simulated traffic, whose passes are made at chosen days."""

import numpy as np
import pandas as pd
from project import Project
from worlds import START


class Story(Project):
    def __init__(self, folder, world, days=75, labels=(), **settings):
        super().__init__(folder, "parquet")
        config = world.config()
        keys = {"predicted": "flag"} | config["predictions"]
        self.configure(keys, config["labels"] | dict(labels), **settings)
        self.tables = world.tables(days, np.random.default_rng(1))
        self.write("predictions", self.tables[0])
        self.write("labels", self.tables[1])

    def until(self, day):
        self.now = when(day)
        self.last_run = self.run(self.now)
        return self

    def drops(self, segment=None, command=("alerts",)):
        found = self.listed(*command)
        return [a for a in found if (a["alert"], a["segment"]) == ("PrecisionDrop", segment)]

    def replayed(self, day, segment=None):
        return self.drops(segment, ("backtest", "m", "--as-of", when(day).isoformat()))


def when(day):
    return START + pd.Timedelta(hours=round(day * 24))


def day_of(text):
    return (pd.Timestamp(text).tz_localize(None) - START) / pd.Timedelta(days=1)
