"""asv: input as people hold it."""

import fastmlp

from . import holders


class Holders:
    param_names = ("call", "holder", "shape")
    params = (list(holders.CALLS), list(holders.HOLDERS), list(holders.SHAPES))

    def setup(self, call: str, holder: str, shape: str) -> None:
        self.call = holders.prepare(fastmlp, call, holder, shape)

    def time_call(self, *_: str) -> None:
        self.call()
