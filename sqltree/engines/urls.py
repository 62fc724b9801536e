"""Connecting to a server's URL. No error repeats the password."""

import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import parse_qsl, unquote

from sqltree.errors import SqltreeError

T = TypeVar("T")


def connect_to(title: str, url: str, connect: Callable[[str], T], refusal: type[Exception]) -> T:
    """The server or the network raises a `refusal`. Any other error may quote the URL."""
    # Cut at the wrong place, part of a password would pass for a host or port, and be shown.
    problem = "it is not a valid URL. Write an @ in it as %40, a / as %2F and a % as %25."
    if "@" not in re.sub(r"^[\w+]+://([^@/]*@)?", "", url).partition("?")[0] and not re.match(
        r"[\w+]+://[^@/]*:[^@=]*[/?#][^@=]*@", url
    ):
        try:
            return connect(url)
        except refusal as error:
            problem = str(error)
            written = re.findall(r"^[\w+]+://[^:@/]*:([^@]+)@", url)
            written += [v for k, v in parse_qsl(url.partition("?")[2]) if "password" in k]
            for password in *written, *map(unquote, written):
                problem = problem.replace(password, "***")
        except Exception:
            pass
    raise SqltreeError(f"Cannot connect to {title}: {problem}")
