"""Fit the odds that an agent uses a name again, on `swe-train` and any further logs that are given.

The output is the table `WEIGHTS` of strategies/builtin/compact/steps.py.
"""

import sys

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from memtrial.corpora.corpus import open_corpus
from memtrial.schema.dialogue import Case
from memtrial.schema.settings import Settings
from memtrial.strategies.builtin.compact.steps import NameOdds, Part, Step

STEPS_OLD = 3


def examples(case: Case):
    """Each name that the next steps don't hold, and whether a call is the next to spell it."""
    steps: list[Step] = []
    for turn in case.dialogue.turns:
        if turn.role == "tool" and steps:
            steps[-1].results.append(Part(turn, 0))
        else:
            steps.append(Step(Part(turn, 0)))
    given = {name for step in steps if not step.acts for name in step.head.names}
    odds = NameOdds()
    for number, step in enumerate(steps[:-STEPS_OLD]):
        odds.add(step)
        held = given | {
            name for later in steps[number + 1 : number + STEPS_OLD] for p in later.parts for name in p.names
        }
        first_use: dict[str, bool] = {}
        for later in steps[number + STEPS_OLD :]:
            for part in later.parts:
                arguments = "\n".join(part.arguments)
                first_use |= {name: name in arguments for name in part.names if name not in first_use}
        own = "\n".join(step.head.arguments)
        for part in step.parts if step.acts else ():
            for name in part.names:
                if name not in held and name not in own:
                    yield odds.signs(name, part), first_use.get(name, False)


def main() -> None:
    corpora = (open_corpus(Settings(corpus=name)) for name in ["swe-train", *sys.argv[1:]])
    signs, used = zip(*(row for corpus in corpora for case in corpus.cases for row in examples(case)), strict=True)
    table, truth = np.array([list(row.values()) for row in signs], float), np.array(used, float)

    def loss(weights):
        odds = table @ weights
        value = np.logaddexp(0, odds).sum() - truth @ odds + weights @ weights / 2
        return value, table.T @ (expit(odds) - truth) + weights

    weights = minimize(loss, np.zeros(table.shape[1]), jac=True, method="L-BFGS-B").x
    print(f"{len(truth):,} names, {truth.sum():.0f} used again", file=sys.stderr)
    print({name: round(float(weight), 2) for name, weight in zip(signs[0], weights, strict=True)})


if __name__ == "__main__":
    main()
