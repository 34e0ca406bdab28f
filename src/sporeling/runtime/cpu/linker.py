"""From LLVM IR to addresses. Equal functions are compiled once, and unloaded when the last program drops them."""

from __future__ import annotations

import functools
import hashlib
import itertools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from sporeling.runtime.cpu import cache
from sporeling.runtime.cpu.elementwise import DECLARATIONS
from sporeling.runtime.cpu.target import host
from sporeling.runtime.cpu.vector import NAME


@dataclass
class Function:
    address: int
    library: Any  # keeps the code loaded


_loaded: weakref.WeakValueDictionary[str, Function] = weakref.WeakValueDictionary()
_library_numbers = itertools.count()


@functools.cache
def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(host().triple)
    return target.create_target_machine(host().cpu, host().features, opt=2, reloc="pic", codemodel="small")


@functools.cache
def _engine() -> Any:
    _machine()
    engine = llvm.create_lljit_compiler(use_jit_link=True)
    engine._owned = True  # never destroyed: worker threads may be inside its code when Python exits
    return engine


@functools.cache
def _passes() -> tuple[Any, Any]:
    # Kernels are vectorised as written, so most of LLVM's middle end would only take time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    return passes, llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options())


def _compile(text: str) -> bytes:
    module = llvm.parse_assembly(DECLARATIONS + text)
    module.triple, module.data_layout = host().triple, str(_machine().target_data)
    passes, builder = _passes()
    passes.run(module, builder)
    return bytes(_machine().emit_object(module))


def link(texts: Sequence[str]) -> list[Function]:
    salt = f"{host()} {llvm.llvm_version_info}"
    keys = {text: "k" + hashlib.sha256((salt + text).encode()).hexdigest()[:40] for text in texts}
    found = {key: _loaded.get(key) for key in keys.values()}
    if missing := {key: text for text, key in keys.items() if found[key] is None}:
        builder = llvm.JITLibraryBuilder().add_current_process()
        for key, text in missing.items():
            if (code := cache.load(key)) is None:
                cache.save(key, code := _compile(text.replace(f"@{NAME}(", f"@{key}(")))
            builder.add_object_img(code).export_symbol(key)
        library = builder.link(_engine(), f"library{next(_library_numbers)}")
        for key in missing:
            found[key] = _loaded[key] = Function(library[key], library)
    return [function for text in texts if (function := found[keys[text]])]
