"""What do we ask, and how is it scored? One file for each kind of probe."""
