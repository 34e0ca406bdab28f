import resource
import zlib
from pathlib import Path

import numpy as np
import pytest

import sporeling as ms
from sporeling import Tensor, nn
from sporeling.formats import ckpt
from sporeling.ir import dtypes

FORMATS = ["ckpt", "safetensors"]
TYPES = [t for t in dtypes.BY_NAME.values() if t.family in ("bool", "int", "uint", "float")]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def filled(value, width=4):
    net = nn.Dense(width, width)
    for parameter in net.get_parameters():
        parameter.set_data(Tensor(np.full(parameter.shape, value, np.float32)))
    return net


def values(net):
    return {float(x) for parameter in net.get_parameters() for x in parameter.asnumpy().flat}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (0, 2)])
def test_every_type_comes_back(format, shape):
    saved = {t.name: (np.arange(np.prod(shape)) + 1).reshape(shape).astype(t.numpy) for t in TYPES}
    ms.save_checkpoint({name: Tensor(a) for name, a in saved.items()}, "all", format=format, crc_check=True)
    loaded = ms.load_checkpoint(f"all.{format}", format=format, crc_check=True)
    assert loaded.keys() == saved.keys()
    for name, array in saved.items():
        assert loaded[name].name == name
        np.testing.assert_array_equal(loaded[name].asnumpy(), array, strict=True)


def test_the_bytes_are_mindspores():
    ms.save_checkpoint({"w": Tensor([1, 2], ms.int8)}, "a.ckpt", append_dict={"s": "é"}, crc_check=True)
    body = b"\n\x11\n\x01w\x12\x0c\x08\x02\x12\x04Int8\x1a\x02\x01\x02"
    body += b"\n\x12\n\x01s\x12\x0d\x08\x00\x12\x03str\x1a\x04\xe9\0\0\0"
    assert Path("a.ckpt").read_bytes() == body + b"crc_num" + zlib.crc32(body).to_bytes(10, "big")


def test_a_tensor_cut_inside_an_element_is_joined(monkeypatch):
    monkeypatch.setattr(ckpt, "SLICE_BYTES", 7)
    ms.save_checkpoint({"w": Tensor(np.arange(6.0))}, "a.ckpt")
    assert Path("a.ckpt").read_bytes().count(b"Float64") == 7
    assert ms.load_checkpoint("a.ckpt")["w"].tolist() == list(range(6))


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["weight", "bias", "epoch", "note"]),
        ({"choice_func": lambda name: "i" in name}, ["weight", "bias"]),
        ({"filter_prefix": ["we", "no"]}, ["bias", "epoch"]),
        ({"specify_prefix": "ep"}, ["epoch"]),
    ],
)
def test_filters(options, names):
    ms.save_checkpoint(filled(1), "a.ckpt", append_dict={"epoch": 3, "note": ""})
    assert list(ms.load_checkpoint("a.ckpt", **options)) == names


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:3],
        lambda b: b[:-20],
        lambda b: b"<html>404</html>",
        lambda b: b[:-19] + b"\1" + b[-18:],
    ],
)
def test_a_damaged_file_is_named_and_changes_nothing(format, damage):
    ms.save_checkpoint(filled(1), path := Path(f"spoilt.{format}"), format=format, crc_check=True)
    path.write_bytes(damage(path.read_bytes()))
    net = filled(5)
    with pytest.raises(ValueError, match="spoilt"):
        ms.load_checkpoint(path, net, format=format, crc_check=True)
    assert values(net) == {5}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("async_save", [False, True])
def test_a_full_disk_keeps_the_old_file(format, async_save):
    ms.save_checkpoint(filled(1), "a", format=format)
    large, limits = filled(2, 1024), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            ms.save_checkpoint(large, "a", async_save=async_save, format=format)
            ms.load_checkpoint(f"a.{format}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in Path().iterdir()] == [f"a.{format}"]
    assert ms.load_checkpoint(f"a.{format}")["bias"].tolist() == [1] * 4


def test_an_asynchronous_save_keeps_the_values_of_its_call():
    net = filled(1, 256)
    ms.save_checkpoint(net, "a.ckpt", async_save=True)
    net.weight.asnumpy()[:] = 7
    assert (ms.load_checkpoint("a.ckpt")["weight"].asnumpy() == 1).all()
    assert not ms.async_ckpt_thread_status()


def test_names_may_have_a_prefix_and_precision_may_differ_unless_strict():
    entries = {
        f"{prefix}{p.name}": Tensor(p.asnumpy() * k, ms.float16)
        for prefix, k in (("moments.net.", 0), ("net.", 1))
        for p in filled(2).get_parameters()
    }
    net = filled(5)
    assert ms.load_param_into_net(net, entries, strict_load=True) == (["weight", "bias"], list(entries))
    assert ms.load_param_into_net(net, entries) == ([], ["moments.net.weight", "moments.net.bias"])
    assert values(net) == {2}
    assert net.weight.dtype == ms.float32


@pytest.mark.parametrize("prefix", ["", "net."])
def test_an_optimizers_state_does_not_stand_in_for_a_filtered_weight(prefix):
    entries = {f"moments.{prefix}{p.name}": p for p in filled(0).get_parameters()} | {f"{prefix}bias": filled(5).bias}
    net = filled(5)
    assert ms.load_param_into_net(net, entries)[0] == ["weight"]
    assert values(net) == {5}


def test_a_wrong_shape_changes_nothing():
    net = filled(5)
    with pytest.raises(RuntimeError, match=r"'bias' has the shape \(4,\).*\(3,\)"):
        ms.load_param_into_net(net, {"weight": filled(1).weight, "bias": filled(1, 3).bias})
    assert values(net) == {5}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"save_obj": 3}, TypeError),
        ({"save_obj": [{"name": "a", "data": 1}, {"name": "a", "data": 2}]}, ValueError),
        ({"enc_key": b"0123456789abcdef"}, ValueError),
        ({"append_dict": {"a": [1]}}, TypeError),
        ({"append_dict": {"a": "text"}, "format": "safetensors"}, TypeError),
    ],
)
def test_what_cannot_be_saved_is_refused(arguments, error):
    with pytest.raises(error):
        ms.save_checkpoint(**{"save_obj": filled(1), "ckpt_file_name": "a", **arguments})
    assert not list(Path().iterdir())
