"""The `@kernel` decorator: Numba, with three rules that make plain arithmetic fast and repeatable.

1. Float literals and module-level float constants are float32. Numba would promote to float64.
2. `a * b + c` is one fused multiply-add, as are its subtracted and in-place forms. LLVM's own
   contraction varies with the vector width and processor; fusing in the source gives bit-identical
   results everywhere.
3. A computed index is never negative, so array accesses need no wraparound check.
"""

import ast
import inspect
from collections.abc import Callable
from typing import Any, cast

import numba

from environments.core.kernels.vectors import multiply_add

OPTIONS = {"error_model": "numpy", "_nrt": False}
"""No exceptions on division, no reference counts and so no allocation."""


def _make_call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _get_factors(node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    return (node.left, node.right) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) else None


def _fuse_multiply_add(left: ast.expr, operation: ast.operator, right: ast.expr) -> ast.expr | None:
    if not isinstance(operation, ast.Add | ast.Sub):
        return None
    right_is_added, added = ast.Constant(int(isinstance(operation, ast.Add))), ast.Constant(1)
    if factors := _get_factors(right):
        return _make_call("__multiply_add__", *factors, left, right_is_added, added)
    if factors := _get_factors(left):
        return _make_call("__multiply_add__", *factors, right, added, right_is_added)
    return None


class _DialectTransformer(ast.NodeTransformer):
    def __init__(self, constants: dict[str, Any]) -> None:
        self.constants = constants

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _make_call("__float32__", node) if isinstance(node.value, float) else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _make_call("__float32__", node) if isinstance(self.constants.get(node.id), float) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.slice, ast.Constant | ast.Slice | ast.Tuple):
            node.slice = _make_call("__unsigned__", node.slice)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _fuse_multiply_add(node.left, node.op, node.right) or node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        old_value = ast.parse(ast.unparse(node.target), mode="eval").body
        fused = _fuse_multiply_add(old_value, node.op, node.value)
        return ast.copy_location(ast.Assign([node.target], fused), node) if fused else node


def apply_dialect(function: Callable[..., Any]) -> Any:
    """Return a copy of `function`, recompiled from its source with the three rules applied."""
    lines, first_line = inspect.getsourcelines(function)
    module = ast.increment_lineno(ast.parse("".join(lines)), first_line - 1)
    definition = cast(ast.FunctionDef, module.body[0])
    definition.decorator_list, definition.returns = [], None
    for argument in definition.args.args:
        argument.annotation = None
    scope = function.__globals__
    scope.update(__float32__=numba.float32, __unsigned__=numba.uint64, __multiply_add__=multiply_add)
    module = ast.fix_missing_locations(_DialectTransformer(scope).visit(module))
    defined: dict[str, Any] = {}
    exec(compile(module, function.__code__.co_filename, "exec"), scope, defined)
    return defined[definition.name]


def _compile_function[Function: Callable[..., Any]](function: Function, inlined: bool) -> Function:
    jit = numba.njit(forceinline=inlined, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
    return cast(Function, jit(apply_dialect(function)))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from other kernels, on the CPU or the GPU."""
    return _compile_function(function, inlined=False)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """As `kernel`, but always inline `function` into its callers."""
    return _compile_function(function, inlined=True)
