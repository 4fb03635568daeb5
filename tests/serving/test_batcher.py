import asyncio

import pytest

from lodtrain.serving.batcher import Batcher


@pytest.mark.parametrize(("jobs", "expected"), [(1, [1]), (16, [16]), (32, [16, 16]), (101, [51, 50])])
def test_a_crowd_goes_in_halves_and_each_job_gets_its_own_result(jobs, expected):
    sizes = []

    def negate(batch):
        sizes.append(len(batch))
        return [-job for job in batch]

    async def crowd():
        return await asyncio.gather(*map(Batcher(negate).submit, range(jobs)))

    assert asyncio.run(crowd()) == [-job for job in range(jobs)]
    assert sizes == expected
