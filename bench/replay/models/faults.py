"""What an endpoint's error means, whichever client raised it."""

import re
from collections.abc import Iterator, Mapping

SET_UP_FAULTS = {
    401: "the key was refused",
    402: "payment is due",
    403: "access was refused",
    404: "wrong model or URL",
}
_OVERFLOW = re.compile(
    r"context.{0,3}(length|size|window|overflow)|prompt is too long|too many (input )?tokens"
    r"|input token count.{0,20}exceeds|input is too long",
    re.I,
)
_MODERATION = re.compile(r"moderation|flagged|content.(policy|filter)|guardrail|request blocked", re.I)
# Anthropic and Bedrock name these in a stream that began with a 200.
_STREAMED_STATUSES = {
    "overloaded_error": 529,
    "rate_limit_error": 429,
    "api_error": 500,
    "throttlingException": 429,
    "internalServerException": 500,
    "modelStreamErrorException": 500,
    "serviceUnavailableException": 503,
    "validationException": 400,
}
# The reasons for a reply's end that mean it was cut short, with the status that each stands for.
_FAILED_ENDS = {
    400: re.compile(
        r"filter|guardrail|safety|recitation|blocklist|prohibited|spii|armor|malformed|context.window", re.I
    ),
    500: re.compile(r"error|fail|abort|time.?out|insufficient", re.I),
}


class StreamError(ConnectionError):
    """An error event in a stream that began with a 200."""

    def __init__(self, event: object) -> None:
        details = event if isinstance(event, dict) else {}
        super().__init__(details.get("message", event))
        self.code = details.get("code")


def check_end(reason: str) -> None:
    """Servers report some failures only as the reason for a reply's end, after a part of the reply."""
    for status, pattern in _FAILED_ENDS.items():
        if pattern.search(reason):
            raise StreamError({"message": f"the reply ended with {reason!r}", "code": status})


def status_of(error: BaseException) -> int | None:
    """The HTTP status that the error has or stands for. Google's clients call it `code`, and LangChain wraps them."""
    for cause in _causes(error):
        for status in (getattr(cause, "status_code", 0), _response(cause)[0], getattr(cause, "code", 0)):
            if isinstance(status, int) and 300 <= status < 600:
                return int(status)
    return next((status for name, status in _STREAMED_STATUSES.items() if name in str(error)), None)


def retry_after_header(error: BaseException) -> str:
    headers = (_response(cause)[1] for cause in _causes(error))
    return next((found["retry-after"] for found in headers if "retry-after" in found), "")


def _response(error: BaseException) -> tuple[object, Mapping[str, str]]:
    """The status and the headers. botocore keeps them in a dict."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        metadata = response.get("ResponseMetadata", {})
        return metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders", {})
    return getattr(response, "status_code", None), getattr(response, "headers", None) or {}


def ends_the_run(error: BaseException) -> bool:
    """Whether every later request would fail too. Moderation refuses only one prompt."""
    status = status_of(error)
    if status == 403 and _MODERATION.search(str(error)):
        return False
    return status in SET_UP_FAULTS or "insufficient_quota" in str(error)


def is_overflow(error: BaseException) -> bool:
    return status_of(error) not in (403, 429) and bool(_OVERFLOW.search(f"{type(error).__name__} {error}"))


def may_pass(error: BaseException) -> bool:
    # An interrupt or the cost limit is no `Exception`.
    if not isinstance(error, Exception) or ends_the_run(error) or is_overflow(error):
        return False
    status = status_of(error)
    return status is None or status in (408, 409, 429) or status >= 500


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
