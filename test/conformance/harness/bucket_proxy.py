"""A proxy in front of an S3 server that makes its requests fail or hang."""

import dataclasses
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.proxy import Action, Direction, TcpProxy
from harness.seaweedfs import Bucket

_ERROR_BODY = b"<Error><Code>InternalError</Code><Message>Injected fault</Message></Error>"
_ERROR_RESPONSE = (
    b"HTTP/1.1 500 Internal Server Error\r\n"
    b"Connection: close\r\nContent-Type: application/xml\r\nContent-Length: %d\r\n\r\n%b"
) % (len(_ERROR_BODY), _ERROR_BODY)


class BucketProxy:
    """`bucket` is the target bucket at the proxy's address."""

    def __init__(self, target: Bucket) -> None:
        self._select_action: Callable[[Direction], Action] = _forward_all
        self._proxy = TcpProxy(
            int(target.address.rpartition(":")[2]),
            lambda _, direction: self._select_action(direction),
            _ERROR_RESPONSE,
        )
        self.bucket = dataclasses.replace(target, address=self._proxy.address)

    @contextmanager
    def inject_fault(self, direction: Direction, action: Action) -> Iterator[None]:
        """REJECT gives status 500. In the direction RESPONSE, the request has taken effect."""
        with self._apply_actions(lambda actual: action if actual is direction else Action.FORWARD):
            yield

    @contextmanager
    def hang_when(self, condition: Callable[[], bool]) -> Iterator[threading.Event]:
        """Evaluate `condition` before each response, and delay all traffic once it is true.

        The yielded event is set at that point. On exit the delayed traffic is forwarded.
        """
        hanging = threading.Event()

        def select_action(direction: Direction) -> Action:
            if not hanging.is_set() and direction is Direction.RESPONSE and condition():
                hanging.set()
            return Action.DELAY if hanging.is_set() else Action.FORWARD

        with self._apply_actions(select_action):
            yield hanging

    def close(self) -> None:
        self._proxy.close()

    @contextmanager
    def _apply_actions(self, select_action: Callable[[Direction], Action]) -> Iterator[None]:
        self._select_action = select_action
        try:
            yield
        finally:
            self._select_action = _forward_all
            self._proxy.apply_policy()


def _forward_all(_: Direction) -> Action:
    return Action.FORWARD
