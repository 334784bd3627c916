"""Users' tables, saved models and the services' state."""
