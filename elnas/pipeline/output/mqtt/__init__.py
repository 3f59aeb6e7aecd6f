"""Publishes a stream's records to an MQTT broker. Only `connection` imports paho."""
