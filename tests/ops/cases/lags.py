import numpy as np

from lodtrain.layers.declare import apply
from lodtrain.ops.lags import Lags, Unfold
from tests.ops.case import Floats, case

LAGS = (1, 7, 2, 30)


def _lagged(x, season):
    def row(lag):
        place = len(x) - lag
        while place < 0:
            place += season
        return x[place] if place < len(x) else x[0]

    return np.concatenate([row(lag) for lag in LAGS]) if len(x) else np.zeros(len(LAGS) * x.shape[1])


case("lags", lambda x: apply(Lags(LAGS), x), lambda x: _lagged(x, 1), Floats(19))
case("seasonal lags", lambda x: apply(Lags(LAGS, 4), x), lambda x: _lagged(x, 4), Floats(3))
case("unfold", lambda x: apply(Unfold(3), x), lambda x: x.reshape(3, -1), Floats(57, depth=0))
