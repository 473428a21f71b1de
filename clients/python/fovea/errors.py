"""One exception for each of the protocol's codes, and two for what only a client can see."""

from typing import Any


class Error(Exception):
    code = "internal"
    of_item = False
    """Whether the fault lies with this one input, so that others may well succeed."""


class BadRequest(Error):
    code = "bad_request"


class BadMedia(Error):
    code = "bad_media"
    of_item = True


class Unsupported(Error):
    code = "unsupported"


class TooLarge(Error):
    code = "too_large"
    of_item = True


class Deadline(Error):
    """The request's `deadline_ms` passed."""

    code = "deadline"
    of_item = True


class Cancelled(Error):
    """A newer request on the same stream took its place, or the client was closed."""

    code = "cancelled"


class Mismatch(Error):
    """The server's vectors do not belong with the others: its fingerprint differs."""

    code = "mismatch"


class Internal(Error):
    code = "internal"


class Timeout(Error):
    """No answer came within the client's `timeout`, retries included."""

    code = "timeout"


class Unavailable(Error):
    """No server could be reached."""

    code = "unavailable"


_BY_CODE = {
    kind.code: kind for kind in (BadRequest, BadMedia, Unsupported, TooLarge, Deadline, Cancelled, Mismatch)
}


def from_wire(details: dict[str, Any], *, of_item: bool) -> Error:
    error = _BY_CODE.get(details["code"], Internal)(details["message"])
    # A wrong field of an item is refused with its whole request, which in `map` has only that item.
    error.of_item |= of_item or (isinstance(error, BadRequest) and "items[0]" in details["message"])
    return error
