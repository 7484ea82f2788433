"""The MQTT bridge: changes of verdict, availability, and discovery for Home Assistant."""
