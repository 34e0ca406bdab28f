"""A damaged MindIR file gets an error that names it."""

import numpy as np
import pytest
from export.programs import PROGRAMS, noise

import sporeling as ms
from sporeling import Tensor, nn
from sporeling.cli import main
from sporeling.formats.mindir.schema import Code, Model


@pytest.fixture
def path(tmp_path):
    program = PROGRAMS["Branch"]
    ms.export(program.build(), *program.examples(), file_name=tmp_path / "in" / "net", file_format="MINDIR")
    return tmp_path / "in" / "net.mindir"


def external(location, offset=0, length=36):
    def damage(model):
        for tensor in model.graph.parameter:
            tensor.dims[:] = [9]
            tensor.external_data.location, tensor.external_data.offset = location, offset
            tensor.external_data.length = length

    return damage


def nested(model):
    attribute = model.graph.node.add(op_type="Constant", output=["deep"]).attribute.add()
    for _ in range(200):
        attribute = attribute.values.add(type=Code.TUPLE)


def chain(model):
    model.graph.node.add(op_type="REF::f0", output=["x"])
    for k in range(5000):
        function = model.functions.add(name=f"f{k}")
        function.node.add(op_type=f"REF::f{(k + 1) % 5000}", output=["y"])
        function.output.add(name="y")


DAMAGES = {
    "cannot be Float32": lambda m: m.graph.parameter[0].dims.append(2**40),
    r"shape \(-3, -3\)": lambda m: m.graph.parameter[0].dims.__setitem__(slice(None), [-3, -3]),
    "data type 99": lambda m: setattr(m.graph.parameter[0], "data_type", 99),
    "has not defined": lambda m: m.graph.node.pop(0),
    "no output": lambda m: m.functions[0].ClearField("output"),
    "have one name": lambda m: m.functions.append(m.functions[0]),
    "version 4": lambda m: setattr(m, "mind_ir_version", 4),
    "cannot be loaded: 'TensorDump'": lambda m: setattr(m.primitives[0], "op_type", "TensorDump"),
    "'../outside', which is no file in": external("../outside"),
    "'link', which is no file in": external("link"),
    "'.', which is no file in": external("."),
    "too short for its": external("data", offset=2**60),
    "too short": external("data"),  # each fits, but they overlap
    "corrupt": nested,
    "nested too deeply": chain,
}


@pytest.mark.parametrize("words", DAMAGES)
def test_damage_is_named(words, path):
    for file in (path.parent / "data", path.parent.parent / "outside"):
        file.write_bytes(bytes(40))
    (path.parent / "link").symlink_to("../outside")
    model = Model.FromString(path.read_bytes())
    DAMAGES[words](model)
    path.write_bytes(model.SerializeToString())
    with pytest.raises(RuntimeError, match=rf"net\.mindir' cannot be read: .*{words}"):
        ms.load(path)


def test_every_truncation_is_refused(path):
    content = path.read_bytes()
    for size in range(len(content) - 2):  # the last two bytes are the version, which older files lack
        path.write_bytes(content[:size])
        with pytest.raises(RuntimeError, match=r"net\.mindir"):
            ms.load(path)


def test_changed_bytes_load_or_are_refused(path):
    content, random = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(1000):
        changed = content.copy()
        changed[random.integers(len(content), size=2)] = random.integers(256, size=2)
        path.write_bytes(changed.tobytes())
        try:
            ms.load(path)
        except RuntimeError as error:
            assert "net.mindir" in str(error)


def test_inspect_lists_a_model_and_a_checkpoint(path, capsys):
    ms.save_checkpoint(nn.Dense(3, 2), path.with_suffix(".ckpt"), append_dict={"note": "\x1b[2J"})
    for file in (path, path.with_suffix(".ckpt")):
        main(["inspect", str(file)])
    text = " ".join(capsys.readouterr().out.split())
    for part in ("Inputs x Float32 (2, 3)", "Switch 1", "dense.weight Float32 (3, 3)", "(8 elements)", r"'\x1b[2J'"):
        assert part in text


def test_predict_saves_the_results(path):
    x, input, output = noise(2, 3), path.with_name("x.npy"), path.with_name("out.npz")
    np.save(input, np.asfortranarray(x, ">f8"))
    main(["predict", str(path), str(input), "-o", str(output)])
    want, arm = PROGRAMS["Branch"].build()(Tensor(x))
    np.testing.assert_allclose(np.load(output)["output0"], want.asnumpy(), rtol=1e-5)
    assert np.load(output)["output1"] == arm


@pytest.mark.parametrize("array", [np.zeros((3, 2)), np.array([None]), np.full((2, 3), "a"), None])
def test_predict_names_a_wrong_input(array, path, capsys):
    input = path.with_name("x.npy")
    input.write_bytes(b"") if array is None else np.save(input, array)
    with pytest.raises(SystemExit, match="1"):
        main(["predict", str(path), str(input)])
    assert "x.npy" in capsys.readouterr().err
