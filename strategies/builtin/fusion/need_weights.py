"""Log-odds for the signs in needs.py, from scripts/fit_weights.py."""

WEIGHTS: dict[str, dict[str, float]] = {
    "user": {
        "always": -5.97, "last": -1.65, "last but one": 0.29, "distance": -3.43, "first": 0.49, "opened a topic": 0.3,
        "same topic": 1.3, "new topic": -0.9, "topics since": -0.58, "exchange alike": 1.68, "most alike": -0.56,
        "more alike than the last": -0.77, "has tools": -0.59, "verbosity": -1.39, "verbose and likest": -1.12,
        "whole": -0.29, "recollection": -0.11, "follow-up": 1.12, "closing": -3.84, "asks": -0.76, "alike": 0.54,
        "closes": 0.46, "tokens": 1.03, "shares words": -1.75, "new terms": 0.22, "new share": 3.39, "new names": 0.52,
        "any new name": 1.2, "new names, same topic": 0.53, "names": -0.13, "calls since": -0.27,
        "call since, same topic": -4.01,
    },
    "assistant": {
        "always": -3.9, "last": -1.67, "last but one": -1.29, "distance": -2.3, "first": 0.49, "opened a topic": -0.58,
        "same topic": -0.21, "new topic": 0.25, "topics since": -0.13, "exchange alike": -0.13, "most alike": 3.15,
        "more alike than the last": 0.48, "has tools": 0.56, "verbosity": 1.18, "verbose and likest": 5.25,
        "whole": 0.4, "recollection": -0.94, "follow-up": 1.78, "closing": -0.85, "asks": 0.41, "alike": 0.22,
        "closes": -0.22, "tokens": 0.96, "shares words": 0.17, "new terms": 0.7, "new share": 2.21, "new names": 1.93,
        "any new name": -0.44, "new names, same topic": 0.83, "names": -2.04, "calls since": 0.02,
        "call since, same topic": -2.95,
    },
    "step": {
        "always": -2.34, "last": -0.6, "last but one": -0.32, "distance": -1.41, "first": -0.3,
        "opened a topic": -0.62, "same topic": -0.93, "new topic": 2.14, "topics since": -0.66,
        "exchange alike": -0.03, "most alike": 0.35, "more alike than the last": -0.02, "has tools": -2.34,
        "verbosity": -1.02, "verbose and likest": 0.22, "whole": -0.9, "recollection": -0.8, "follow-up": 0.06,
        "closing": -3.76, "same tool since": -2.83, "tokens": 0.86, "shares words": 0.89, "new terms": 0.12,
        "new share": -2.05, "new names": -0.6, "any new name": 2.98, "new names, same topic": 0.92, "names": 1.03,
        "calls since": -1.48, "call since, same topic": -1.9,
    },
}  # fmt: skip
