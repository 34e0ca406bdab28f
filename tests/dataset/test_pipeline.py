import functools
import itertools
import multiprocessing
import os
import random
import signal
import threading
import time

import numpy as np
import pytest

import sporeling as ms
import sporeling.dataset as ds
from sporeling.dataset import transforms, vision


@pytest.fixture(autouse=True)
def _settings(monkeypatch):
    monkeypatch.setattr(ds.config, "_values", {})
    monkeypatch.setattr(ds.config, "cores", lambda: 4)


def numbers(count, name="x", **options):
    return ds.NumpySlicesDataset(np.arange(count), [name], **(options or {"shuffle": False}))


def ragged():
    return ds.GeneratorDataset(lambda: (np.arange(1, n + 1) for n in (3, 1, 2, 1)), "x")


def column(dataset):
    return [row[0].tolist() for row in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)]


def epochs(dataset, count=2):
    iterator = dataset.create_tuple_iterator(num_epochs=count, output_numpy=True)
    return [[row[0].tolist() for row in iterator] for _ in range(count)]


class Source:
    def __init__(self, fetch, size=12):
        self.fetch, self.size = fetch, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.fetch(index)


def slowly(value):
    time.sleep(0.001)  # slow enough that the pipeline moves to its threads
    return value


class Backwards(ds.Sampler):
    def __iter__(self):
        return iter(range(self.dataset_size - 1, -1, -2))


CHAINS = [
    (lambda: numbers(5).batch(2).repeat(2), [[0, 1], [2, 3], [4]] * 2),
    (lambda: numbers(3).repeat(2).batch(4, True), [[0, 1, 2, 0]]),
    (lambda: numbers(2).repeat().take(5), [0, 1, 0, 1, 0]),
    (lambda: numbers(9).skip(2).take(3).map(np.negative), [-2, -3, -4]),
    (lambda: numbers(4).batch(2).batch(2), [[[0, 1], [2, 3]]]),
    (lambda: numbers(6).batch(lambda info: info.get_batch_num() + 1), [[0], [1, 2], [3, 4, 5]]),
    (lambda: numbers(4).batch(2, per_batch_map=lambda x, info: x[::-1]), [[1, 0], [3, 2]]),
    (lambda: numbers(6).filter(lambda x: x % 2), [1, 3, 5]),
    (lambda: functools.reduce(lambda d, _: d.map(abs).rename("x", "x"), range(40), numbers(2)), [0, 1]),
    (lambda: ds.FakeImageDataset(2, (1, 1, 1), 1).project("label"), [0, 0]),
    (lambda: numbers(2) + numbers(1), [0, 1, 0]),
    (lambda: ds.zip((numbers(2), numbers(5, "y").skip(3))).project("y"), [3, 4]),
    (lambda: numbers(2).map(lambda x: (x, x + 5), "x", ["a", "b"]).rename("b", "c").project("c"), [5, 6]),
    (lambda: numbers(2).flat_map(lambda row: numbers(int(row[0]) + 1)), [0, 0, 1]),
    (lambda: numbers(10).split([0.7, 0.3], False)[1].batch(2), [[7, 8], [9]]),
    (lambda: ragged().padded_batch(2, pad_info={"x": ([None], -1)}), [[[1, 2, 3], [1, -1, -1]], [[1, 2], [1, -1]]]),
    (lambda: ragged().bucket_batch_by_length("x", [2], [2, 3]), [[[1], [1]], [[1, 2, 3], [1, 2, 0]]]),
    (lambda: ds.NumpySlicesDataset([[1], [2, 3]], shuffle=False), [[1], [2, 3]]),
    (lambda: ds.GeneratorDataset(Source(int), "x", batch_sampler=[[3, 1], [2]]), [[3, 1], [2]]),
    (lambda: numbers(5, sampler=ds.SequentialSampler(2, 2)), [2, 3]),
    (lambda: numbers(5, sampler=[4, 0, 4]), [4, 0, 4]),
    (lambda: numbers(5, sampler=Backwards()), [4, 2, 0]),
    (lambda: numbers(5, sampler=ds.WeightedRandomSampler([0, 0, 1], 3)), [2, 2, 2]),
    (lambda: numbers(5, shuffle=False, num_shards=3, shard_id=2), [2, 0]),
    (lambda: ds.NumpySlicesDataset({"label": [7, 3, 7, 7]}, sampler=ds.PKSampler(2)), [3, 3, 7, 7]),
]


@pytest.mark.parametrize(("build", "rows"), CHAINS)
def test_rows_and_size(build, rows):
    dataset = build()
    assert (len(dataset), column(dataset), column(dataset)) == (len(rows), rows, rows)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: numbers(3).batch(0), ValueError, "batch_size"),
        (lambda: numbers(3).map(3), TypeError, "callable"),
        (lambda: column(numbers(3).map(abs, "y")), RuntimeError, r"\['x'\], and not \['y'\]"),
        (lambda: column(numbers(3).map(lambda x: (x, x))), RuntimeError, "output_columns"),
        (lambda: column(numbers(3).map(lambda x: None)), RuntimeError, "None"),
        (lambda: column(ragged().batch(2)), RuntimeError, r"'x'.*\(3,\), \(1,\)"),
        (lambda: column(numbers(2) + numbers(2, "y")), RuntimeError, "columns must agree"),
        (lambda: column(numbers(2, sampler=[2])), RuntimeError, "out of range"),
        (lambda: numbers(3).split([2, 2]), RuntimeError, "3 rows"),
        (lambda: epochs(ds.GeneratorDataset((n for n in range(2)), "x")), RuntimeError, "used up"),
    ],
)
def test_mistakes(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_tensors_and_in_place_functions_leave_the_source_alone():
    data = np.ones((4, 2), np.float32)
    dataset = ds.NumpySlicesDataset({"x": data, "s": list("abcd")}, shuffle=False)
    for x, s in dataset.map(lambda x: x.__imul__(2)).batch(4):
        assert (type(x), x.tolist(), s.asnumpy().tolist()) == (ms.Tensor, [[2, 2]] * 4, list("abcd"))
    next(iter(dataset.batch(4)))[0].asnumpy()[:] = 0
    assert (data == 1).all()


def test_a_source_may_reuse_its_array_and_have_state():
    scratch, counter = np.zeros(()), itertools.count()

    def fetch(_):
        scratch[...] = next(counter)
        return scratch

    (batch,) = column(ds.GeneratorDataset(Source(fetch, 50), "x", shuffle=False).shuffle(50).batch(50))
    assert batch != sorted(batch) == list(range(50))


def test_batches_made_whole_equal_those_made_by_row():
    images = np.random.default_rng(0).integers(0, 256, (6, 4, 5, 3), np.uint8)
    steps = [
        vision.Normalize([1, 2, 3], [4, 5, 6]),
        vision.Rescale(2, 1),
        vision.HWC2CHW(),
        transforms.TypeCast(ms.float16),
    ]
    dataset = ds.NumpySlicesDataset(images, shuffle=False).map(steps)
    assert column(dataset.batch(6)) == [column(dataset)]


def test_shards_are_disjoint_and_splits_stay_so_without_a_seed():
    shards = [column(numbers(12, num_shards=3, shard_id=n)) for n in range(3)]
    assert sorted(itertools.chain(*shards)) == list(range(12))
    first, second = numbers(50, shuffle=True).map(abs).split([40, 10])
    (a, b), (c, d) = epochs(first), epochs(second)
    assert sorted(a + c) == sorted(b + c) == sorted(a + d) == list(range(50))
    assert a != b


def noisy(workers, processes):
    image = np.arange(36, dtype=np.uint8).reshape(6, 6)
    source = Source(lambda n: slowly(image + n + np.random.randint(100) + random.randrange(50)))
    dataset = ds.GeneratorDataset(source, "x", num_parallel_workers=workers, python_multiprocessing=processes)
    return dataset.map(vision.RandomCrop(2), num_parallel_workers=workers).batch(2)


@pytest.mark.parametrize(("workers", "processes"), [(1, False), (3, False), (2, True), (3, True)])
def test_the_seed_decides_and_the_workers_do_not(workers, processes):
    def run(seed, *crew):
        ds.config.set_seed(seed)
        dataset = noisy(*crew)
        return [*epochs(dataset), column(dataset)]

    first, second, anew = expected = run(1, 1, False)
    assert first != second != anew != first
    assert run(1, workers, processes) == expected != run(2, workers, processes)


def test_built_in_transforms_agree_across_threads_and_across_columns(monkeypatch):
    monkeypatch.setattr("sporeling.dataset.stream._WORTH_A_THREAD", 0)
    ds.config.set_seed(0)
    images = np.arange(30 * 36).reshape(30, 6, 6)

    def cropped(workers, name):
        dataset = ds.NumpySlicesDataset({"image": images, "mask": images})
        for each in ("image", "mask"):
            dataset = dataset.map(vision.RandomCrop(2), each, num_parallel_workers=workers)
        return column(dataset.project(name))

    assert cropped(1, "image") == cropped(4, "image") == cropped(4, "mask")
    assert len({crop[0][0] % 36 for crop in cropped(1, "image")}) > 5


def test_resuming_gives_the_rest_of_the_run():
    ds.config.set_seed(0)
    dataset = numbers(8, shuffle=True).batch(2)
    whole = epochs(dataset, 3)
    dataset.set_init_step(5)
    assert epochs(dataset) == [whole[1][1:], whole[2]]


def test_reading_ahead_happens_and_is_bounded():
    made, is_ahead = [], threading.Event()

    def endless():
        for n in itertools.count():
            made.append(slowly(n))
            if n == 8:
                is_ahead.set()
            yield n

    ds.config.set_prefetch_size(4)
    iterator = iter(ds.GeneratorDataset(endless, "x"))
    assert [int(x) for (x,) in itertools.islice(iterator, 6)] == list(range(6))
    assert is_ahead.wait(30)
    iterator.stop()
    assert len(made) <= 6 + 4


@pytest.mark.parametrize(("workers", "processes"), [(1, False), (2, False), (2, True)])
def test_an_exception_reaches_the_reader(workers, processes):
    source = Source(lambda n: slowly(1 // (n - 9)))
    with pytest.raises(RuntimeError, match="by zero"):
        column(ds.GeneratorDataset(source, "x", num_parallel_workers=workers, python_multiprocessing=processes))


def test_a_dead_worker_is_reported_and_no_process_is_left():
    reader, before = os.getpid(), multiprocessing.active_children()
    source = Source(lambda n: os.kill(os.getpid(), signal.SIGKILL) if n == 5 and os.getpid() != reader else n)
    dataset = ds.GeneratorDataset(source, "x", num_parallel_workers=2, shuffle=False)
    assert int(next(iter(dataset))[0]) == 0  # an epoch that is abandoned
    with pytest.raises(RuntimeError, match="died with exit code -9"):
        column(dataset)
    assert multiprocessing.active_children() == before
