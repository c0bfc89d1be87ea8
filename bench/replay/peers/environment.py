"""The variables that keep other libraries off the network and the disk, set only while their code runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from unittest.mock import patch

from huggingface_hub import constants as hub_constants

_OFFLINE = {
    # LiteLLM would fetch its tables, and load the nearest .env file into our environment.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    # Headroom would report home, download models, and keep tool results in the home folder.
    "HEADROOM_BEACON": "off",
    "HEADROOM_TELEMETRY": "off",
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_STATELESS": "1",
    "HEADROOM_CCR_BACKEND": "memory",
    "HEADROOM_TOIN_BACKEND": "none",
    # It loads ONNX Runtime, which has telemetry of its own.
    "ORT_DISABLE_TELEMETRY": "1",
    # Distil would read what it has learned on this machine.
    "DISTIL_HOME": os.devnull,
    "MEM0_TELEMETRY": "False",
}
_lock = RLock()
"""All threads share the environment, so one must not restore it while another's library reads it."""


@contextmanager
def offline(**more: str) -> Iterator[None]:
    """Afterwards the environment is as it was, whatever the library has put into it."""
    # The hub's client read its variable long ago, and reports home even when it looks for a local file.
    with _lock, patch.object(hub_constants, "HF_HUB_DISABLE_TELEMETRY", True):
        before = dict(os.environ)
        os.environ.update(_OFFLINE, **more)
        try:
            yield
        finally:
            # `patch.dict` would empty it first, in sight of other threads.
            for name in os.environ.keys() - before.keys():
                del os.environ[name]
            os.environ.update(before.items() - os.environ.items())
