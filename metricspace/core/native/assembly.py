"""From numba's LLVM IR to an object file.

numba optimizes every function, however small, and turns it into machine code; then it does both
again within each caller. Here a function stays IR until an entry point needs it, and the entry
point is optimized once, whole. The IR suits every processor, so each level costs only that step.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

from llvmlite import binding as llvm
from numba.core import cgutils, codegen, environment, serialize

from metricspace.core.native import linker, processor
from metricspace.core.native.processor import Processor

LEVEL_SYMBOL = "metricspace_level"
"""An int32 that is constant once linked: the place in `LEVELS` of the best level allowed, or -1."""
WIDE_VECTORS = '"prefer-vector-width"="512"'

# How the names of some of numba's global variables begin.
_ENVIRONMENT, _ADDRESS = "_ZN08NumbaEnv", "numba.dynamic.globals"
_RECURSIVE_CALL = codegen.RuntimeLinker.PREFIX
_BY_SYMBOL: weakref.WeakValueDictionary[str, Piece] = weakref.WeakValueDictionary()

# numba's own helper of this name would import numba.
_UNPICKLING = f"""
@{linker.UNPICKLE} = external global i8
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)
declare void @Py_DecRef(ptr)

define linkonce_odr ptr @numba_unpickle(ptr %data, i32 %size, ptr %hash) noinline {{
  %length = zext i32 %size to i64
  %bytes = call ptr @PyBytes_FromStringAndSize(ptr %data, i64 %length)
  %made = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(
      ptr @{linker.UNPICKLE}, ptr %bytes, ptr null)
  call void @Py_DecRef(ptr %bytes)
  ret ptr %made
}}
"""


class Piece(codegen.CodeLibrary):
    """The IR of one function, and which other libraries it calls. numba writes into it."""

    def __init__(self, generator: Any, name: str) -> None:
        super().__init__(generator, name)
        self.modules: list[Any] = []
        self.callees: dict[Any, None] = {}
        self.wants_wide_vectors = False

    def add_linking_library(self, library: Any) -> None:
        self.callees[library] = None

    def add_ir_module(self, written: Any) -> None:
        text = cgutils.normalize_ir_text(str(written))
        self.wants_wide_vectors |= WIDE_VECTORS in text
        module = llvm.parse_assembly(text)
        module.verify()
        _simplify(module)
        self.modules.append(module)
        _BY_SYMBOL.update({each.name: self for each in written.functions if each.blocks})

    def finalize(self) -> None:
        self._finalized = True

    def get_function(self, name: str) -> Any:
        return self.modules[0].get_function(name)

    def get_llvm_str(self) -> str:
        return "\n".join(map(str, self.modules))

    def get_asm_str(self) -> str:
        return _target_machine(processor.chosen()).emit_assembly(self._get_module_for_linking())

    def _get_module_for_linking(self) -> Any:
        """Return all of the code, for a caller that numba compiles in its own way."""
        here = processor.chosen()
        module = _joined(_reached(self), here)
        _optimize(module, _target_machine(here))
        for each in (*module.functions, *module.global_variables):
            if not each.is_declaration and each.linkage == llvm.Linkage.external:
                each.linkage = llvm.Linkage.linkonce_odr
        return module


def assemble(
    root: Piece, function: str, symbol: str, target: Processor, returns: tuple[Any, ...]
) -> tuple[linker.MachineCode, bool]:
    """Return the machine code of `function`, renamed `symbol`, and whether it may be stored.

    It may not if it holds addresses that are valid in this process alone.
    """
    libraries = _reached(root)
    module = _joined(libraries, target)
    module.link_in(_parsed(_UNPICKLING, module))
    _hide_all_but(module, function)
    module.get_function(function).name = symbol
    wide = any(isinstance(each, Piece) and each.wants_wide_vectors for each in libraries)
    machine = _target_machine(target, wide)
    _optimize(module, machine)

    storable = not any(each.name.startswith(_ADDRESS) for each in module.global_variables)
    environments: dict[str, bytes] = {}
    for variable in module.global_variables:
        if variable.name.startswith(_ENVIRONMENT):
            found = environment.lookup_environment(variable.name)
            variable.name = f"{symbol}_{len(environments)}"
            variable.linkage = llvm.Linkage.external
            environments[variable.name] = serialize.dumps(list(found.consts) if found else [])
    imports = [
        each.name
        for each in (*module.functions, *module.global_variables)
        if each.is_declaration and not each.name.startswith("llvm.")
    ]
    content = machine.emit_object(module)
    return linker.MachineCode(content, symbol, imports, environments, returns), storable


def _reached(root: Piece) -> list[Any]:
    """Return `root` and all that it calls. numba's own libraries, each complete, come last."""
    reached = {root: None}
    pending = [root]
    for piece in pending:
        recursive = [
            _BY_SYMBOL.get(variable.name.removeprefix(_RECURSIVE_CALL), piece)
            for module in piece.modules
            for variable in module.global_variables
            if variable.name.startswith(_RECURSIVE_CALL)
        ]
        for callee in (*piece.callees, *recursive):
            if callee not in reached:
                reached[callee] = None
                pending += [callee] if isinstance(callee, Piece) else []
    return sorted(reached, key=lambda library: not isinstance(library, Piece))


def _joined(libraries: list[Any], target: Processor) -> Any:
    """Return one new module with the code of all the libraries, for `target`."""
    first, *others = (
        module
        for library in libraries
        for module in (
            library.modules if isinstance(library, Piece) else [library._get_module_for_linking()]
        )
    )
    joined = first.clone()
    for module in others:
        joined.link_in(module, preserve=True)
    levels = processor.levels_within(target)
    level = processor.LEVELS.index(levels[0]) if levels else -1
    constants = [f"@{LEVEL_SYMBOL} = linkonce_odr constant i32 {level}"]
    # numba calls back into a function that it is still compiling through a pointer.
    for variable in joined.global_variables:
        if variable.name.startswith(_RECURSIVE_CALL):
            callee = variable.name.removeprefix(_RECURSIVE_CALL)
            constants.append(f'declare void @"{callee}"()')
            constants.append(f'@"{variable.name}" = linkonce_odr constant ptr @"{callee}"')
    joined.link_in(_parsed("\n".join(constants), joined))
    return joined


def _parsed(text: str, like: Any) -> Any:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = like.triple, like.data_layout
    return module


def _hide_all_but(module: Any, function: str) -> None:
    for each in (*module.functions, *module.global_variables):
        if each.name.startswith((_ENVIRONMENT, _ADDRESS)):
            # Dropped if unused, but never folded into the code, so that `assemble` finds it.
            each.linkage = llvm.Linkage.linkonce_any
        elif not (each.is_declaration or each.name == function or each.name.startswith("llvm.")):
            each.linkage = llvm.Linkage.internal


@functools.cache
def _target_machine(target: Processor, wide: bool = False) -> Any:
    narrow = {"prefer-256-bit"} if wide and "avx512f" in target.features else set()
    flags = [f"+{name}" for name in target.features] + [f"-{n}" for n in target.lacks | narrow]
    kind = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(kind.name[:3], "default")  # As numba's.
    return kind.create_target_machine(
        target.model, ",".join(sorted(flags)), 3, relocation, "jitdefault", jit=True
    )


def _pass_builder(machine: Any, speed: int, vectorize: bool = False) -> Any:
    options = llvm.create_pipeline_tuning_options(speed)
    options.loop_vectorization, options.slp_vectorization = vectorize, False
    return llvm.create_pass_builder(machine, options)


def _simplify(module: Any) -> None:
    """Clear away most of what numba writes, once, before any caller copies it."""
    builder = _pass_builder(_target_machine(Processor("any", "", frozenset())), 1)
    passes = llvm.create_new_module_pass_manager()
    _add_cleaning(passes)
    passes.run(module, builder)


def _add_cleaning(passes: Any) -> None:
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_refprune_pass()


def _optimize(module: Any, machine: Any) -> None:
    # Reference counts stop vectorization, and pair up only once the small functions are inlined.
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_ipsccp_pass()
    _add_cleaning(passes)
    passes.add_loop_rotate_pass()
    passes.run(module, _pass_builder(machine, 1))

    builder = _pass_builder(machine, 3, vectorize=True)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.add_strip_dead_prototype_pass()
    passes.run(module, builder)
