"""This module builds a function with llvmlite and makes it callable. It writes nothing to disk."""

import ctypes
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir

from frame_metrics._engines.protocol import CompileError
from frame_metrics._groups.memory_layout import BufferLayout
from frame_metrics._groups.threads import no_fork
from frame_metrics._typing import Array

I8, I32, I64 = (ir.IntType(bits) for bits in (8, 32, 64))
F64 = ir.DoubleType()

POINTER = ir.PointerType()
CACHE_LINE = 64


def integer(value: int) -> Any:
    return ir.Constant(I64, value)


def float_bits(value: float) -> int:
    """Returns a float as the integer with the same bits, in which form a loop takes it."""
    return int(struct.unpack("q", struct.pack("d", value))[0])


def aligned_zeros(rows: int, width: int) -> Array:
    """Returns rows of 64-bit zeros that start on a cache line, so that few of them lie on two."""
    words = np.zeros(rows * width + CACHE_LINE // 8)
    return words[-words.ctypes.data % CACHE_LINE // 8 :][: rows * width].reshape(rows, width)


class Kernel:
    """A kernel is a compiled function, together with the LLVM engine that owns its machine code."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
        self._function = signature(engine.get_function_address("kernel"))

    def __call__(self, arguments: Sequence[int]) -> int:
        """Runs the function, which does not hold the interpreter's lock."""
        return int(self._function((ctypes.c_int64 * len(arguments))(*arguments)))

    def __del__(self, lock: Any = no_fork) -> None:
        with lock:
            self._engine.close()


class Compiled[Spec: Hashable]:
    """This decorates a function that writes a loop, so that it compiles the loop and keeps it."""

    def __init__(self, write: Callable[[Spec], Builder]) -> None:
        self._write, self.kept = write, lru_cache(maxsize=256)(self._kernel)

    def __call__(self, shape: Spec) -> Kernel:
        # Threads that want one loop wait for the first to compile it. A fork waits too, as every
        # call into LLVM takes llvmlite's own lock, even one that only frees an object.
        with no_fork:
            return self.kept(shape)

    def _kernel(self, shape: Spec) -> Kernel:
        try:
            return _compile(str(self._write(shape).module))
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
        raise CompileError(reason)


def _compile(source: str) -> Kernel:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        jit=True,
    )
    module = binding.parse_assembly(source)
    module.verify()
    with (
        binding.create_new_module_pass_manager() as passes,
        binding.create_pipeline_tuning_options() as tuning,
        binding.create_pass_builder(machine, tuning) as builder,
    ):
        passes.add_sroa_pass()  # Keeps variables in registers.
        passes.run(module, builder)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return Kernel(engine)


class ColumnArguments(NamedTuple):
    """These arguments locate a column in memory: its layout, and then `Chunk.addresses`."""

    layout: BufferLayout
    values: Any
    nulls: Any
    first_null: Any
    texts: Any


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """A builder writes a function that takes an array of 64-bit arguments and returns an integer.

    Addresses are held as integers.
    """

    def __init__(self) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(I64, [I64]), "kernel")
        super().__init__(function.append_basic_block())
        self._taken = 0

    def argument(self, kind: Any = I64) -> Any:
        """Reads the function's next argument."""
        self._taken += 1
        return self.read(kind, self.function.args[0], integer(self._taken - 1), 8)

    def column(self, layout: BufferLayout) -> ColumnArguments:
        """Reads the next four arguments, which locate a column."""
        return ColumnArguments(layout, *(self.argument() for _ in range(4)))

    def address(self, base: Any, position: Any, stride: int) -> Any:
        return self.add(base, self.mul(position, integer(stride)))

    def pointer(self, base: Any, position: Any = None, stride: int = 1) -> Any:
        at = base if position is None else self.address(base, position, stride)
        return self.inttoptr(at, POINTER)

    def read(self, kind: Any, base: Any, position: Any = None, stride: int = 1) -> Any:
        return self.load(self.pointer(base, position, stride), align=1, typ=kind)

    def write(self, value: Any, base: Any, position: Any = None, stride: int = 1) -> None:
        self.store(value, self.pointer(base, position, stride), align=1)

    def scratch(self, words: int) -> Any:
        """Returns the address of some 64-bit words on the stack."""
        with self.goto_entry_block():
            return self.ptrtoint(self.alloca(I64, words), I64)

    def constant_bytes(self, content: bytes) -> Any:
        """Returns the address of these bytes."""
        value = ir.Constant(ir.ArrayType(I8, len(content)), bytearray(content))
        held = ir.GlobalVariable(self.module, value.type, self.module.get_unique_name("bytes"))
        held.initializer, held.global_constant, held.linkage = value, True, "private"
        return self.ptrtoint(held, I64)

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
        """Returns the smaller of two unsigned integers, so a negative value gives the limit."""
        return self.select(self.icmp_unsigned("<", value, limit), value, limit)

    def rotate_right(self, value: Any, bits: Any) -> Any:
        shift = self.module.declare_intrinsic("llvm.fshr", [I64], ir.FunctionType(I64, [I64] * 3))
        return self.call(shift, [value, value, bits])

    def prefetch(self, address: Any) -> None:
        """Fetches memory for reading. Fetching for writing would take it from the other cores."""
        kind = ir.FunctionType(ir.VoidType(), [POINTER, I32, I32, I32])
        intrinsic = self.module.declare_intrinsic("llvm.prefetch.p0", (), kind)
        self.call(intrinsic, [self.pointer(address), I32(0), I32(3), I32(1)])

    def variable(self, value: Any) -> Any:
        """Returns a new variable that starts with this value."""
        with self.goto_entry_block():
            variable = self.alloca(value.type)
        self.store(value, variable)
        return variable

    @contextmanager
    def count(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        """Writes a loop over `range(start, stop, step)`, and yields its counter."""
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

    @contextmanager
    def while_(self, holds: Callable[[], Any], likely: bool = True) -> Iterator[None]:
        """Writes a loop that runs while the condition that `holds` writes is true."""
        test, body, after = (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        self.cbranch(holds(), body, after).set_weights([31, 1] if likely else [1, 31])
        self.position_at_end(body)
        yield
        self.branch(test)
        self.position_at_end(after)


def check_runs() -> None:
    """Raises OSError where the system forbids running generated code."""
    binding.check_jit_execution()
