from collections import Counter
from itertools import product

import numpy as np
import pytest

from lodtrain.lod import Level
from lodtrain.model.metrics.schemes import SCHEMES, Span, read_tags
from lodtrain.model.metrics.spans import spans_in
from lodtrain.model.search.marginals import span_marginals

NAMES = {"BIO": "O B-a I-a B-b I-b", "IOB1": "O B-a I-a I-b", "BIOES": "O B-a I-a E-a S-a"}


@pytest.mark.parametrize("barred", [False, True])
@pytest.mark.parametrize("scheme", NAMES)
def test_a_spans_probability_is_that_of_all_paths_that_hold_it(scheme, barred):
    tags, generator = read_tags(NAMES[scheme].split(), "B-X"), np.random.default_rng(0)
    level = Level.from_lengths([3, 0, 1, 4, 0])
    scores, transition = (generator.normal(0, 2, (rows, len(tags))) for rows in (level.total, len(tags) + 2))
    if barred:
        transition[~SCHEMES[scheme].allowed_steps(tags)] = -np.inf
    expected = Counter()
    for rows in (rows for rows in level.spans() if rows.stop > rows.start):
        paths = np.array(list(product(range(len(tags)), repeat=rows.stop - rows.start)))
        steps = transition[2 + paths[:, :-1], paths[:, 1:]].sum(1) + transition[0, paths[:, 0]]
        weights = np.exp(
            scores[rows][range(paths.shape[1]), paths].sum(1) + steps + transition[1, paths[:, -1]]
        )
        for path, weight in zip(paths, weights / weights.sum(), strict=True):
            for kind, start, end in spans_in([tags[tag] for tag in path]):
                expected[Span(kind, rows.start + start, rows.start + end)] += weight
    found = span_marginals(scores, level, transition, tags, list(expected))
    np.testing.assert_allclose(found, list(expected.values()), atol=1e-12)


def test_long_sequences_and_huge_scores_stay_finite():
    tags = read_tags(["O", "B-a", "I-a"], "B-X")
    scores = np.tile(np.float32([[0, 1e4, 0], [0, 0, 1e4], [1e4, 0, 0]]), (1000, 1))
    transition = np.where(SCHEMES["BIO"].allowed_steps(tags), 0, -np.inf)
    spans = [Span("a", 2997, 2999), Span("a", 0, 1)]
    found = span_marginals(scores, Level.from_lengths([3000]), transition, tags, spans)
    np.testing.assert_allclose(found, [1, 0], atol=1e-9)
