"""The MQTT bridge: verdicts, counts, availability, and discovery for Home Assistant."""
