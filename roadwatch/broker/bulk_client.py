"""paho's client, made cheap for many small messages. Its objects and system calls cost more than the worker's decoding.

This leans on paho's internals, so pyproject.toml holds paho to one minor version.
"""

import struct
from collections.abc import Callable, Iterable
from io import BytesIO

from paho.mqtt.client import PUBACK, PUBLISH, Client, MQTTMessageInfo
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion

from roadwatch.broker.message import Message

_READ_BYTES = 64 << 10  # more than a TLS record holds, so that TLS keeps no bytes back where `select` cannot see them

_pack_answer = struct.Struct("!BBH").pack  # the packet's type, its length, and the message's number


class BulkClient(Client):
    keep: Callable[[Message], None]  # takes each ordinary message, in place of `on_message`
    _unread, _unread_end = BytesIO(), 0

    @property
    def has_unread(self) -> bool:
        """Whether bytes have left the socket, and wait for `loop_read`."""
        return self._unread.tell() < self._unread_end

    def confirm(self, mids: list[int]) -> None:
        """Sends all these QoS 1 answers in one write."""
        if mids and self._manual_ack:
            self._packet_queue(PUBACK, b"".join([_pack_answer(PUBACK, 2, mid) for mid in mids]), mids[-1], 1)

    def publish_all(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Sends these topics and payloads at QoS 0, in one write."""
        no_properties = b"\0" if self._protocol == MQTTProtocolVersion.MQTTv5 else b""
        packets = bytearray()
        for topic, payload in messages:
            name = topic.encode()
            body = len(name).to_bytes(2) + name + no_properties + payload
            packets.append(PUBLISH)
            self._pack_remaining_length(packets, len(body))
            packets += body
        if packets:
            self._packet_queue(PUBLISH, packets, 0, 0, MQTTMessageInfo(0))

    def _sock_recv(self, bufsize: int) -> bytes:
        """paho asks for each packet in three or four pieces."""
        if piece := self._unread.read(bufsize):
            return piece
        data = super()._sock_recv(max(bufsize, _READ_BYTES))
        self._unread, self._unread_end = BytesIO(data), len(data)
        return self._unread.read(bufsize)

    def _handle_publish(self) -> MQTTErrorCode:
        packet, qos = self._in_packet["packet"], self._in_packet["command"] >> 1 & 3
        topic_end = 2 + int.from_bytes(packet[:2])
        mid_end, version_5 = topic_end + 2 * qos, self._protocol == MQTTProtocolVersion.MQTTv5
        topic = packet[2:topic_end]
        has_properties = version_5 and packet[mid_end : mid_end + 1] != b"\0"
        if qos > self._manual_ack or has_properties or not topic.isascii():
            return super()._handle_publish()
        payload = bytes(packet[mid_end + version_5 :])
        self.keep(Message(topic.decode(), payload, int.from_bytes(packet[topic_end:mid_end]), qos))
        return MQTTErrorCode.MQTT_ERR_SUCCESS
