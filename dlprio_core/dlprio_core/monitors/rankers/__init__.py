"""The rankers that go by the monitors."""
