"""Builds one function with llvmlite and makes it callable. Nothing is written to disk."""

import ctypes
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import binding, ir

from frame_metrics._groups.memory_layout import Layout

I8, I32, I64 = (ir.IntType(bits) for bits in (8, 32, 64))
F64 = ir.DoubleType()

_compiling = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM in the middle of its work.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


def integer(value: int) -> Any:
    return ir.Constant(I64, value)


class Kernel(NamedTuple):
    function: Any
    # It owns the machine code.
    engine: Any

    def __call__(self, arguments: Sequence[int]) -> int:
        """It runs without the interpreter's lock."""
        return int(self.function((ctypes.c_int64 * len(arguments))(*arguments)))


class ColumnArguments(NamedTuple):
    """As `Chunk.addresses` gives them."""

    layout: Layout
    values: Any
    nulls: Any
    first_null: Any
    texts: Any


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """Writes a function from an array of 64-bit arguments to an integer. Addresses are integers."""

    def __init__(self) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(I64, [I64]), "kernel")
        super().__init__(function.append_basic_block())
        self._taken = 0

    def argument(self, kind: Any = I64) -> Any:
        """The next one."""
        self._taken += 1
        return self.read(kind, self.function.args[0], integer(self._taken - 1), 8)

    def column(self, layout: Layout) -> ColumnArguments:
        return ColumnArguments(layout, *(self.argument() for _ in range(4)))

    def address(self, base: Any, position: Any, stride: int) -> Any:
        return self.add(base, self.mul(position, integer(stride)))

    def read(self, kind: Any, base: Any, position: Any = None, stride: int = 1) -> Any:
        at = base if position is None else self.address(base, position, stride)
        return self.load(self.inttoptr(at, kind.as_pointer()), align=1)

    def write(self, value: Any, base: Any, position: Any, stride: int) -> None:
        at = self.address(base, position, stride)
        self.store(value, self.inttoptr(at, value.type.as_pointer()), align=1)

    def read_integer(self, column: ColumnArguments, row: Any) -> Any:
        layout = column.layout
        value = self.read(ir.IntType(8 * layout.width), column.values, row, layout.stride)
        return (self.sext if layout.kind in ("i", "offsets") else self.zext)(value, I64)

    def is_null(self, column: ColumnArguments, row: Any) -> Any:
        position = self.add(column.first_null, row)
        if column.layout.nulls == "bytes":
            return self.icmp_unsigned("!=", self.read(I8, column.nulls, position), I8(0))
        byte = self.zext(self.read(I8, column.nulls, self.lshr(position, integer(3))), I64)
        bit = self.and_(self.lshr(byte, self.and_(position, integer(7))), integer(1))
        return self.icmp_unsigned("==", bit, integer(0))

    def at_most(self, value: Any, limit: Any) -> Any:
        return self.select(self.icmp_unsigned("<", value, limit), value, limit)

    def prefetch(self, address: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
        intrinsic = self.module.declare_intrinsic("llvm.prefetch", [I8.as_pointer()], kind)
        self.call(intrinsic, [self.inttoptr(address, I8.as_pointer()), I32(1), I32(3), I32(1)])

    def variable(self, value: Any) -> Any:
        with self.goto_entry_block():
            cell = self.alloca(value.type)
        self.store(value, cell)
        return cell

    @contextmanager
    def count(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        """A loop over `range(start, stop, step)`."""
        before = self.block
        body, after = self.append_basic_block(), self.append_basic_block()
        self.cbranch(self.icmp_signed("<", start, stop), body, after)
        self.position_at_end(body)
        counter = self.phi(I64)
        counter.add_incoming(start, before)
        yield counter
        following = self.add(counter, integer(step))
        counter.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, stop), body, after)
        self.position_at_end(after)

    def compile(self) -> Kernel:
        with _compiling:
            binding.initialize_native_target()
            binding.initialize_native_asmprinter()
            machine = binding.Target.from_default_triple().create_target_machine(
                cpu=binding.get_host_cpu_name(),
                features=binding.get_host_cpu_features().flatten(),
                jit=True,
            )
            module = binding.parse_assembly(str(self.module))
            module.verify()
            passes = binding.create_new_module_pass_manager()
            passes.add_sroa_pass()  # Keeps variables in registers.
            tuning = binding.create_pipeline_tuning_options()
            passes.run(module, binding.create_pass_builder(machine, tuning))
            engine = binding.create_mcjit_compiler(module, machine)
            engine.finalize_object()
            address = engine.get_function_address("kernel")
        return Kernel(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address), engine)


def check_runs() -> None:
    """Raises OSError where the system forbids generated code."""
    binding.check_jit_execution()
