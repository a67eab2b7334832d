"""A message as it comes from the broker."""

from typing import NamedTuple


class Message(NamedTuple):
    topic: str
    payload: bytes
    mid: int = 0  # the number by which a QoS 1 message is confirmed
    qos: int = 0
