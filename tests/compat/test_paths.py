"""MindSpore's module paths and old names, under sporeling's own name."""

import importlib
import subprocess
import sys

import pytest

import sporeling as ms
from sporeling.compat.table import MODULES, RENAMED

NAMES = {
    "common.tensor.Tensor": "Tensor",
    "common.api.jit": "jit",
    "nn.layer.conv.Conv2d": "nn.Conv2d",
    "nn.optim.momentum.Momentum": "nn.Momentum",
    "nn.cell.Cell": "nn.Cell",
    "ops.composite.GradOperation": "ops.GradOperation",
    "ops.functional.matmul": "ops.matmul",
    "train.serialization.load_checkpoint": "load_checkpoint",
    "train.model.Model": "Model",
    "dataset.vision.c_transforms.Resize": "dataset.vision.Resize",
}


@pytest.mark.parametrize("name", MODULES)
def test_each_path_and_its_sources_can_be_imported(name):
    modules = [importlib.import_module(path) for path in (name, *MODULES[name])]
    assert [module.__name__ for module in modules] == [name, *MODULES[name]]
    assert not hasattr(modules[0], "no_such_name")


def test_paths_resolve_by_attribute_in_a_fresh_process():
    checks = [f"assert ms.{deep} is ms.{short}" for deep, short in NAMES.items()]
    lazy = "assert not {'sporeling.dataset', 'sporeling.train', 'scipy', 'llvmlite'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", "\n".join(["import sys, sporeling as ms", lazy, *checks])], check=True)


def test_star_import():
    names = {}
    exec("from sporeling.ops.functional import *", names)
    assert names["matmul"] is ms.ops.matmul


@pytest.mark.parametrize(("old", "new"), RENAMED.items())
def test_old_names(old, new):
    path, _, name = old.rpartition(".")
    module = importlib.import_module(path)
    assert getattr(module, name) is getattr(module, new)


def test_log(caplog):
    ms.log.warning("%d items", 3)
    assert (caplog.messages, ms.log.get_level()) == (["3 items"], "2")


def test_tensor_is_a_function_and_not_the_package():
    assert ms.is_tensor(ms.tensor([1, 2], ms.float16))


def test_run_check(capsys):
    ms.run_check()
    assert "works on the device CPU" in capsys.readouterr().out


def test_a_path_that_is_also_a_function(mode):
    from sporeling.common.mutable import mutable as deep

    from sporeling.common import jit, mutable

    assert (jit, deep) == (ms.jit, ms.mutable)
    assert ms.jit(lambda x: x * mutable(2))(ms.common.tensor(3)).tolist() == 6
    with pytest.raises(TypeError, match="cannot be called"):
        ms.ops.operations()
