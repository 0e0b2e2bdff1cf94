"""The applications that stand on the engine. The engine imports none of them."""
