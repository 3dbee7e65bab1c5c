"""A live referee's assistant for foil fencing."""

__version__ = "0.1.0"
