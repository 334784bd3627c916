"""The live dashboard: an MQTT subscriber that keeps recent history and serves it to browsers."""
