"""A strategy's SPEC: `window`, `window:messages=4`, `my_module:MyMemory:size=3`, `fusion:short=(a:b=1,c=2)`."""

from memtrial.strategies.core.errors import MemtrialError


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """The name (or `module:attr`) and the parameters, as text."""
    name, _, rest = spec.strip().partition(":")
    attribute, _, after = rest.partition(":")
    if attribute and "=" not in attribute:
        name, rest = f"{name}:{attribute}", after
    parameters: dict[str, str] = {}
    for item in _split_outside_brackets(rest, spec) if rest else ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or not key:
            raise MemtrialError(f"strategy {spec!r}: expected name=value, got {item!r}")
        if key in parameters:
            raise MemtrialError(f"strategy {spec!r}: {key} is given twice")
        parameters[key] = value[1:-1] if value.startswith("(") and value.endswith(")") else value
    return name, parameters


def format_spec(name: str, parameters: dict[str, str]) -> str:
    items = [f"{key}=({value})" if "," in value else f"{key}={value}" for key, value in parameters.items()]
    return f"{name}:{','.join(items)}" if items else name


def _split_outside_brackets(text: str, spec: str) -> list[str]:
    items, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if character == "," and depth == 0:
            items.append(text[start:index])
            start = index + 1
    if depth:
        raise MemtrialError(f"strategy {spec!r}: unbalanced brackets")
    return [*items, text[start:]]
