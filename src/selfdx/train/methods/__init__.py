"""The training methods. `method.py` is the interface, and each other file is one method."""
