"""Message types, topics, the MQTT client, the embedded broker and the in-memory bus."""
