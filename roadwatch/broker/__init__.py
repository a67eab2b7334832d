"""Topics, the MQTT session, acknowledged delivery, the embedded broker and credentials."""
