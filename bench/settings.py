"""All that a run can be told."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from memtrial import defaults
from memtrial.strategies.core.errors import MemtrialError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MemtrialError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise MemtrialError(f"{path} is not UTF-8: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise MemtrialError(f"{path} is not valid TOML: {error}") from None


class Strict(BaseModel):
    """Settings that refuse an unknown name and report a bad value as a message."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: dict[str, Any], source: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc']))}: "
                + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
                for problem in error.errors()
            ]
            raise MemtrialError((f"{source}: " if source else "") + "; ".join(problems)) from None


class Settings(Strict):
    corpus: str = "support"
    strategies: Annotated[tuple[str, ...], Field(min_length=1)] = defaults.STRATEGIES + defaults.CONTROLS
    budgets: Annotated[tuple[PositiveInt | None, ...], Field(min_length=1)] = (None,)
    limit: PositiveInt | None = None
    tokenizer: str | None = None
    reader: str = defaults.READER
    embedder: str | None = None
    chat_model: str | None = None
    timed: NonNegativeInt = defaults.TIMED_PROBES
    repeat_rate: Annotated[float, Field(ge=0, le=1)] = 0.0
    seed: int = 0
    before: str | None = None
    after: str | None = None
