"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import event
from numba.core.registry import cpu_target

# No flag that assumes finite values: infinities mark atoms that must never be chosen.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}

INTEGER = types.int64
REAL = types.float32


def floats(dimensions: int) -> types.Array:
    """A contiguous float32 argument. It is declared read-only so that any array passes: kernels write by pointer."""
    return types.Array(types.float32, dimensions, "C", readonly=True)


def integers(dimensions: int) -> types.Array:
    """As `floats`, for int32."""
    return types.Array(types.int32, dimensions, "C", readonly=True)


@cache
def _digest() -> str:
    """A hash of all that the machine code depends on: every kernel's source, the compiler, and the processor."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    processor = cpu_target.target_context.codegen().magic_tuple()
    target = (numba.__version__, processor)
    return hashlib.sha256(sources + repr(target).encode()).hexdigest()[:12]


def _compiled(function: Callable[..., Any], argument_types: tuple[types.Type, ...]) -> Any:
    # Numba names its cache after the function. It would miss a change in a file that this one imports, and two kinds
    # of processor that race to fill one cache could load each other's code.
    function.__qualname__ = f"{function.__name__}_{_digest()}"
    cached = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    uncached = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    # No trouble with the cache is fatal. A fault in the kernel itself is raised by the last attempt.
    with suppress(Exception):
        cached.enable_caching()
        try:
            cached.compile(argument_types)
        except Exception:
            if not cached.signatures:
                cached.recompile()  # This empties the damaged cache.
                cached.compile(argument_types)
    dispatcher = cached if cached.signatures else uncached
    dispatcher.compile(argument_types)
    dispatcher.disable_compile()
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def kernel(*argument_types: types.Type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile on the first call, for these argument types alone, and keep the result on disk.

    Kernels use raw pointers, so the types are what keeps out a strided or float64 array. One signature each
    also means that processes racing to fill the cache all write the same thing.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = cache(lambda: _compiled(function, argument_types))

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return compiled()(*arguments)

        call.compiled = compiled  # type: ignore[attr-defined]  # For reading its assembly.
        return call

    return decorate


class _FirstCompile(event.Listener):
    """Calls back when the first compilation starts, and never again."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callbacks = [callback]

    def on_start(self, event: event.Event) -> None:
        if self._callbacks:
            self._callbacks.pop()()

    def on_end(self, event: event.Event) -> None:
        pass


@contextmanager
def on_first_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once if a kernel is not in the cache and has to be compiled."""
    with event.install_listener("numba:compile", _FirstCompile(callback)):
        yield
