"""The reference in docs/api.md, from the signatures and docstrings of the public names."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path

from memtrial.strategies.engine.config import Config

# Public, but kept out of `__all__` because it needs an extra.
UNLISTED = {"memtrial": ["ChainMemory", "PydanticAIMemory"], "memtrial.strategies": []}
WIDTH = 100
Function = ast.FunctionDef | ast.AsyncFunctionDef


def reference() -> str:
    """Raises ValueError, with their names, if anything public has no docstring."""
    parts, missing = [], []
    for package, unlisted in UNLISTED.items():
        module = import_module(package)
        names = sorted({*module.__all__, *unlisted}, key=lambda name: (name.lower(), name))
        parts += [f"## `{package}`", ", ".join(_links(package, names))]
        for name in names:
            for level, title, code, text in _entries(package, name):
                parts += [f"{'#' * level} `{title}`", f"```python\n{code}\n```", text]
                missing += [] if text else [title]
    if missing:
        raise ValueError(f"public names without a docstring: {', '.join(missing)}")
    return "\n\n".join(parts)


def _links(package: str, names: list[str]) -> Iterator[str]:
    """Anchors ignore case, so the second of `Run` and `run` is numbered."""
    for before, name in zip(["", *names], names, strict=False):
        number = "-1" if before.lower() == name.lower() else ""
        yield f"[`{name}`](#{package.replace('.', '')}{name.lower()}{number})"


def _entries(package: str, name: str) -> Iterator[tuple[int, str, str, str]]:
    """The heading's level, title, code and text of a name, then of each of its public methods."""
    thing, title = inspect.unwrap(getattr(import_module(package), name)), f"{package}.{name}"
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        yield 3, title, *_assigned(package, name)
    elif inspect.isfunction(thing):
        node = _definition(thing)
        yield 3, title, _signature(node, thing), _prose(ast.get_docstring(node))
    else:
        yield from _class_entries(title, thing)


def _class_entries(title: str, cls: type) -> Iterator[tuple[int, str, str, str]]:
    nodes = [_definition(base) for base in reversed(cls.__mro__) if base.__module__.split(".")[0] == "memtrial"]
    methods = {member.name: member for node in nodes for member in node.body if isinstance(member, Function)}
    fields = {name: (code, text) for node in nodes for name, code, text in _assignments(node.body) if name[0] != "_"}
    bases = ", ".join(map(ast.unparse, nodes[-1].bases))
    body = [code for code, _ in fields.values()]
    texts = [_prose(ast.get_docstring(nodes[-1]))]
    if "__init__" in methods:
        body += _signature(methods["__init__"], cls.__init__).splitlines()
        if cls.__name__ == "Conversation":
            # Every adapter takes the same arguments, so they are explained once.
            fields |= {name: (code, text) for name, code, text in _assignments(_definition(Config).body)}
        texts.append(_prose(ast.get_docstring(methods["__init__"])))
    texts.append("\n".join(f"- `{name}`: {' '.join(text.split())}" for name, (_, text) in fields.items() if text))
    head = f"class {cls.__name__}{f'({bases})' if bases else ''}{':' if body else ''}"
    yield 3, title, "\n    ".join([head, *body]), texts[0] and "\n\n".join(filter(None, texts))
    foreign = [base for base in cls.__mro__ if base.__module__.split(".")[0] != "memtrial"]
    for name, node in methods.items():
        text = _prose(ast.get_docstring(node))
        # A framework's hook is for the framework to call and to document.
        hook = not text and any(name in vars(base) for base in foreign)
        if (not name.startswith("_") or name == "__call__") and not hook:
            yield 4, f"{cls.__name__}.{name}", _signature(node, getattr(cls, name)), text


def _assigned(module: str, name: str) -> tuple[str, str]:
    """A type alias or a constant, followed through imports to where it is written."""
    tree = _tree(module)
    for found, code, text in _assignments(tree.body):
        if found == name:
            return code, text
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module and any(alias.name == name for alias in node.names):
            return _assigned(node.module, name)
    return name, ""


def _assignments(body: list[ast.stmt]) -> Iterator[tuple[str, str, str]]:
    for node, after in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            documented = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
            yield ast.unparse(target), ast.unparse(node), _prose(str(after.value.value)) if documented else ""


def _signature(node: Function, function: object) -> str:
    """As it is written in the source, where aliases have their names and defaults no addresses."""
    derived = "__signature__" in getattr(function, "__dict__", ())
    marks = "" if derived else "".join(f"@{ast.unparse(mark)}\n" for mark in node.decorator_list)
    head = f"{'async ' if isinstance(node, ast.AsyncFunctionDef) else ''}def {node.name}("
    tail = f") -> {ast.unparse(node.returns)}" if node.returns else ")"
    parameters = list(_derived_parameters(node, function)) if derived else _parameters(node.args)
    if len(line := f"{head}{', '.join(parameters)}{tail}") <= WIDTH:
        return marks + line
    return marks + "\n".join([head, *(f"    {parameter}," for parameter in parameters), tail])


def _derived_parameters(node: Function, function: object) -> Iterator[str]:
    """Of a function whose decorator names the class that declares its arguments."""
    [mark] = node.decorator_list
    declaring = vars(sys.modules[function.__module__])[ast.unparse(mark.args[0])]
    bodies = [_definition(base).body for base in reversed(declaring.__mro__[:-1])]
    types = {field.target.id: field.annotation for body in bodies for field in body if isinstance(field, ast.AnnAssign)}
    keywords = False
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.KEYWORD_ONLY and not keywords:
            keywords = True
            yield "*"
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}: {ast.unparse(_Unannotated().visit(types[name]))}{default}" if name in types else name


class _Unannotated(ast.NodeTransformer):
    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self.visit(node.slice.elts[0]) if ast.unparse(node.value) == "Annotated" else self.generic_visit(node)


def _parameters(args: ast.arguments) -> list[str]:
    def shown(argument: ast.arg, default: ast.expr | None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    ordered = [*args.posonlyargs, *args.args]
    found = list(map(shown, ordered, [None] * (len(ordered) - len(args.defaults)) + args.defaults))
    if args.posonlyargs:
        found.insert(len(args.posonlyargs), "/")
    if args.vararg or args.kwonlyargs:
        found.append(f"*{ast.unparse(args.vararg) if args.vararg else ''}")
    found += map(shown, args.kwonlyargs, args.kw_defaults)
    return found + ([f"**{ast.unparse(args.kwarg)}"] if args.kwarg else [])


def _prose(docstring: str | None) -> str:
    """An indented example becomes a fenced one."""

    def fenced(example: re.Match[str]) -> str:
        return f"```python\n{inspect.cleandoc(chr(10) + example[0])}\n```"

    return re.sub(r"(?<=\n\n)    .+(?:\n+    .+)*", fenced, inspect.cleandoc(docstring or ""))


def _definition(thing: type) -> ast.ClassDef | Function:
    nodes = (node for node in ast.walk(_tree(thing.__module__)) if isinstance(node, ast.ClassDef | Function))
    return min((node for node in nodes if node.name == thing.__name__), key=lambda n: (n.col_offset, -n.lineno))


@cache
def _tree(module: str) -> ast.Module:
    return ast.parse(Path(inspect.getfile(import_module(module))).read_text(encoding="utf-8"))


if __name__ == "__main__":
    print(reference())
