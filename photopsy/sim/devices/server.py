"""The base of emulators that take lines of text, served on loopback with the faults of a real link."""

import socket
import socketserver
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from photopsy.sim.devices.faults import DISCONNECT, GARBAGE, LATE, POWER_CYCLE, TIMEOUT
from photopsy.sim.scene import Scene, listening

_LONGEST_LINE = 65_536
_NOISE = b"\xfe\x00~\xa7#?\x13\x9c"


class LineDevice(ABC):
    """A device that keeps its state from one connection to the next."""

    ending = b"\r"  # of a command
    garbage_ending = b"\r"
    networked = False  # True where a loss of power also ends the connection

    def __init__(self, scene: Scene, name: str) -> None:
        self.scene = scene
        self.name = name  # as in Scene.inject
        self.lock = threading.RLock()
        self.transcript: list[str] = []  # the latest commands that it carried out
        self.power_on()

    @abstractmethod
    def power_on(self) -> None:
        """Take the state that the device has when it is switched on."""

    @abstractmethod
    def reply(self, command: str) -> bytes:
        """Carry out one command, and return all that the device sends back, any echo included."""

    def converse(self, link: socket.socket) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        pending = held = b""
        while len(pending) < _LONGEST_LINE and (part := link.recv(4096)):
            *lines, pending = (pending + part).split(self.ending)
            for line in lines:
                fault = self.scene.fault(self.name)
                with self.lock:
                    if fault == POWER_CYCLE:
                        self.power_on()
                    if fault == DISCONNECT or (fault == POWER_CYCLE and self.networked):
                        return
                    if fault in (TIMEOUT, POWER_CYCLE):
                        continue
                    command = line.decode("latin-1")
                    self.transcript.append(command)
                    del self.transcript[:-1000]
                    reply = self.reply(command)
                if fault == LATE:  # the worst moment: just as the driver awaits its next answer
                    held += reply
                    continue
                link.sendall(held + (_NOISE + self.garbage_ending if fault == GARBAGE else reply))
                held = b""


@contextmanager
def serve_device(device: LineDevice) -> Iterator[int]:
    """Serve `device` on a free loopback port, which is yielded. Leaving pulls its cables."""
    links: set[socket.socket] = set()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            links.add(self.request)
            with suppress(OSError):  # a killed client only ends its own link
                device.converse(self.request)
            links.discard(self.request)

    try:
        with listening(Handler) as port:
            yield port
    finally:
        for link in list(links):
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)


def serial_url(port: int) -> str:
    return f"socket://127.0.0.1:{port}"
